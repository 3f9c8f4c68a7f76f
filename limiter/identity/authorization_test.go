package identity

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestParseCredential_SchemesAndSpellings(t *testing.T) {
	const basic = "cGF0OnNlY3JldA==" // pat:secret
	for authorization, expected := range map[string]string{
		"Bearer k": "k", "bEARER\t k ": "k", "ApiKey k": "k", "APIKEY k": "k", "token k": "k",
		`Token token="k", nonce="1"`: "k", "Token token=k;n=2": "k",
		"Basic " + basic: basic, "basic cGF0OnNlY3JldA": basic, "Basic cGF0OnNlY3JldB==": basic,
		"Basic cGF0.OnNlY3JldA==x": basic, "Basic plain-key": "plain-key",
		"Bearerk": "", "Bearer": "", "Digest username=pat": "", "AWS4-HMAC-SHA256 Credential=k": "", "": "",
	} {
		if actual := ParseCredential(authorization); actual != expected {
			t.Errorf("ParseCredential(%q) = %q, expected %q", authorization, actual, expected)
		}
	}
}

func FuzzIsCanonicalBase64(f *testing.F) {
	for _, seed := range []string{"YQ==", "YR==", "YWI=", "YWJ=", "YWJj", "Y===", "Y=Q=", "YQ"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		decoded, err := base64.StdEncoding.DecodeString(text)
		expected := err == nil && text != "" && base64.StdEncoding.EncodeToString(decoded) == text
		if actual := isCanonicalBase64(text); actual != expected {
			t.Errorf("isCanonicalBase64(%q) = %t, expected %t", text, actual, expected)
		}
	})
}

func FuzzParseCredential_BasicIgnoresAlphabetAndPadding(f *testing.F) {
	f.Add("pat", "secret")
	f.Add("", "\xff:")
	f.Fuzz(func(t *testing.T, user, password string) {
		pair := []byte(user + ":" + password)
		expected := base64.StdEncoding.EncodeToString(pair)
		expectedUser, _, _ := strings.Cut(user, ":")
		for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding, base64.RawURLEncoding} {
			authorization := "Basic " + encoding.EncodeToString(pair)
			if actual, actualUser := ParseCredential(authorization), parseBasicUser(authorization); actual != expected || actualUser != expectedUser {
				t.Errorf("%q = %q of the user %q, expected %q of %q", authorization, actual, actualUser, expected, expectedUser)
			}
		}
	})
}
