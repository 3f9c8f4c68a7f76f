package identity

import (
	"encoding"
	"errors"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter"
)

func TestSource_ReadsValue(t *testing.T) {
	for _, c := range []struct{ source, target, header, expected string }{
		{"const:free", "/", "X-User: other", "free"},
		{"const:a:b", "/", "", "a:b"},
		{"cookie:sid", "/", "Cookie: a=1; sid=abc; xsid=2", "abc"},
		{"cookie:sid", "/", `Cookie: malformed; a="; sid = "%61b+c="`, "ab+c="},
		{"cookie:sid", "/", "Cookie: SID=abc", ""},
		{"cookie:__Host-id", "/", "Cookie: __Host-id=1", "1"},
		{"basic-user", "/", "Authorization: Basic cGF0OnNlY3JldA==", "pat"},
		{"basic-user", "/", "Authorization: BASIC cG F0OnNlY3JldA", "pat"},
		{"basic-user", "/", "Authorization: Bearer cGF0OnNlY3JldA==", ""},
		{"bearer", "/", "Authorization: Basic cGF0OnNlY3JldA==", ""},
		{"authorization", "/", "Authorization: Token k", "k"},
		{"client-header:host", "/", "Host: API.example.com:8443", "api.example.com"},
		{"query:k", "/?a=#&k=1", "", "1"},
		{"query:api_key", "/?model=x&api%5Fkey=k%2F1+2#fragment", "", "k/1 2"},
	} {
		actual, err := describeCall(Config{User: parseSource(t, c.source)}, untrustedPeer, c.target, c.header)
		if err != nil || actual.User != c.expected {
			t.Errorf("%s of %s %q = %q, %v; expected %q", c.source, c.target, c.header, actual.User, err, c.expected)
		}
	}
}

func TestUnmarshalText_InvalidText(t *testing.T) {
	for target, texts := range map[encoding.TextUnmarshaler][]string{
		new(Source):        {"X-Tenant", "header:", "header:a b", "cookie:", "cookie:a=b", "const:", "path:/a", "path:/{}/a", "bearer:x", "basic-user:x"},
		new(AddressSource): {"X-Real-IP", "header:", "client-header:X-Real-IP", "forwarded:for"},
		new(Network):       {"10.0.0.0/33"},
	} {
		for _, text := range texts {
			if err := target.UnmarshalText([]byte(text)); err == nil || !strings.Contains(err.Error(), text) {
				t.Errorf("%T of %q: error = %v, expected one that quotes the text", target, text, err)
			}
		}
	}
}

func FuzzDescribe_RejectsOrRedacts(f *testing.F) {
	f.Add("/hooks/s3cret;v=1/a%2Fb?k=1+2", `Token token="k", nonce="1"`, `a=1; sid="%61b"`, "[::1]:80")
	f.Add("/x/../HOOKS//%73", "Basic cG F0", "sid", "A.example.")
	sources := []Source{Authorization(), BasicUser(), Cookie("sid"), Query("k"), ClientHeader("Host"), PathAfter("/hooks")}
	f.Fuzz(func(t *testing.T, target, authorization, cookie, host string) {
		for _, source := range sources {
			config := Config{Key: []Source{source}}
			request, err := describeCall(config, untrustedPeer, target, "Authorization: "+authorization, "Cookie: "+cookie, "Host: "+host)
			if _, isRequestError := errors.AsType[*limiter.RequestError](err); err != nil && !isRequestError {
				t.Fatalf("error = %v, expected a RequestError", err)
			}
			if err != nil || source.kind != kindPath || request.Key == "" {
				continue
			}
			if again, _ := describeCall(config, untrustedPeer, request.Endpoint); again.Key != redactedSegment || again.SecondKey != "" {
				t.Errorf("the endpoint %q of %q has the key %q, expected it to be redacted", request.Endpoint, target, again.Key)
			}
		}
	})
}
