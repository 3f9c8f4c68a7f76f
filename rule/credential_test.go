package rule

import "testing"

func TestIsCredential_ByNameSuffix(t *testing.T) {
	for name, expected := range map[string]bool{
		"key": true, "api_key": true, "X-API-Key": true, "Authorization": true, "proxy-authorization": true,
		"jwt": true, "session_id": true, "JSESSIONID": true, "refreshToken": true, "envoy.2.token": true,
		"": false, "tenant": false, "generic_key": false, "model": false, "input_tokens": false, "token_type": false,
	} {
		if actual := IsCredential(name); actual != expected {
			t.Errorf("IsCredential(%q) = %t, expected %t", name, actual, expected)
		}
	}
}
