package wire

import (
	"strings"
	"testing"
)

func TestOrigin_UnmarshalText(t *testing.T) {
	for text, expected := range map[string]Origin{
		"https://App.Example.com/": "https://app.example.com", "https://example.com:443": "https://example.com",
		"http://localhost:8080": "http://localhost:8080", "capacitor://localhost": "capacitor://localhost",
		"*": "", "null": "", "example.com": "", "https://*.example.com": "", "https://example.com/app": "", "https://user@example.com": "",
	} {
		var actual Origin
		err := actual.UnmarshalText([]byte(text))
		if actual != expected || (err != nil) != (expected == "") {
			t.Errorf("UnmarshalText(%q) = %q, %v; expected %q", text, actual, err, expected)
		}
	}
}

func FuzzOrigin_HasNoPathOrWildcard(f *testing.F) {
	f.Add("https://App.Example.com:443/")
	f.Add("https://*.example.com/app")
	f.Fuzz(func(t *testing.T, text string) {
		var origin Origin
		if origin.UnmarshalText([]byte(text)) != nil {
			return
		}
		if _, host, _ := strings.Cut(string(origin), "://"); strings.ContainsAny(host, "/*?#@\r\n") {
			t.Errorf("UnmarshalText(%q) = %q, expected only a scheme, a host and a port", text, origin)
		}
	})
}
