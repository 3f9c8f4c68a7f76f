package identity

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/weir-limiter/weir/limiter"
)

func TestNewCall_TargetAsSent(t *testing.T) {
	for _, target := range []string{"/a?b=%zz", "//a/../b/", "/a%2Fb", `/a%2Fb|c\d?q=1`, "/LOGIN;a=1", "/é%2f", "/%6cogin#x"} {
		if actual := NewCall(httptest.NewRequest(http.MethodGet, target, nil)).Target; actual != target {
			t.Errorf("Target = %q, expected %q", actual, target)
		}
	}
}

func TestNewCall_FollowsRewrittenPath(t *testing.T) {
	request := httptest.NewRequest(http.MethodGet, "/v1/%6cogin", nil)
	request.URL.Path = "/login"
	if actual := NewCall(request).Target; actual != "/login" {
		t.Errorf("Target = %q, expected /login", actual)
	}
}

func TestClientAddress_RemoteAddressForms(t *testing.T) {
	for remote, expected := range map[string]string{
		"192.0.2.1:80": "192.0.2.1", "192.0.2.1": "192.0.2.1", "::ffff:192.0.2.1": "192.0.2.1",
		"[2001:db8::1]:80": "2001:db8::1", "@": "127.0.0.1", "": "127.0.0.1",
	} {
		if actual := new(Config).ClientAddress(&http.Request{RemoteAddr: remote, URL: &url.URL{}}); actual != expected {
			t.Errorf("ClientAddress(%q) = %q, expected %q", remote, actual, expected)
		}
	}
}

func TestAddHost_NormalizesAndYieldsToSource(t *testing.T) {
	for _, c := range []struct {
		config         Config
		host, expected string
	}{
		{Config{}, "API.Example.com:8443", "api.example.com"},
		{Config{}, "example.com.", "example.com"},
		{Config{}, "[2001:DB8::1]:80", "2001:db8::1"},
		{Config{Attributes: map[string]Source{"host": ClientHeader("Host")}}, "A.example:80", "a.example"},
		{Config{Attributes: map[string]Source{"host": Const("fixed")}}, "a.example", "fixed"},
	} {
		actual, err := describeCall(c.config, untrustedPeer, "", "Host: "+c.host)
		expectRequest(t, actual, err, limiter.Request{IP: untrustedPeer, Attributes: []limiter.Attribute{{Name: "host", Value: c.expected}}})
	}
}

func FuzzSplitRemoteAddress_AgreesWithParsePeer(f *testing.F) {
	for _, remote := range []string{"192.0.2.1:80", "192.0.2.01:80", "[192.0.2.1]:80", "[::ffff:192.0.2.1]:80", "[fe80::1%eth0]:80", "@"} {
		f.Add(remote)
	}
	f.Fuzz(func(t *testing.T, remote string) {
		peer, text := splitRemoteAddress(remote)
		if expected := ParsePeer(remote); peer != expected || text != "" && text != expected.String() {
			t.Errorf("splitRemoteAddress(%q) = %v, %q, expected %v", remote, peer, text, expected)
		}
	})
}
