package identity

import (
	"errors"
	"net/http"
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const untrustedPeer, trustedPeer = "198.51.100.7", "10.0.0.1"

var trustedProxies = []Network{Network(netip.MustParsePrefix("10.0.0.0/8"))}

func describeCall(c Config, peer, target string, headers ...string) (limiter.Request, error) {
	return describeMethod(c, "", peer, target, headers...)
}

func describeMethod(c Config, method, peer, target string, headers ...string) (limiter.Request, error) {
	header := http.Header{}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		header.Add(name, value)
	}
	call := Call{Peer: ParsePeer(peer), Method: method, Host: header.Get("Host"), Target: target, Headers: header}
	header.Del("Host")
	var request limiter.Request
	err := c.Describe(&call, &request)
	call.AddHost(&request)
	return request, err
}

func parseSource(t *testing.T, text string) Source {
	t.Helper()
	var source Source
	if err := source.UnmarshalText([]byte(text)); err != nil {
		t.Fatal(err)
	}
	return source
}

func expectRequest(t *testing.T, actual limiter.Request, err error, expected limiter.Request) {
	t.Helper()
	expected.Provenance = actual.Provenance
	if err != nil || !reflect.DeepEqual(actual, expected) {
		t.Errorf("request = %+v, %v; expected %+v", actual, err, expected)
	}
}

func expectFieldError(t *testing.T, err error, field string) {
	t.Helper()
	if requestErr, ok := errors.AsType[*limiter.RequestError](err); !ok || requestErr.Field != field {
		t.Errorf("error = %v, expected a RequestError for %s", err, field)
	}
}

func TestDescribe_DefaultReadsOnlyKeys(t *testing.T) {
	actual, err := describeCall(Config{}, "127.0.0.1:5000", "/a?tenant=x&key=y", "Authorization: bearer  one", "X-API-Key: two",
		"X-Tenant: acme", "X-Tier: paid", "X-Priority: critical", "X-Forwarded-For: 192.0.2.1", "X-Real-Ip: 192.0.2.1", "Forwarded: for=192.0.2.1")
	expectRequest(t, actual, err, limiter.Request{Key: "one", SecondKey: "two", IP: "127.0.0.1", Endpoint: "/a?tenant=x&key=y"})
}

func TestDescribe_HeaderSourceNeedsTrustedPeer(t *testing.T) {
	c := Config{
		Tenant: parseSource(t, "header:x-tenant"), Tier: Header("X-Tier"), Priority: Header("X-Priority"),
		User: parseSource(t, "client-header:X-User"), TrustedProxies: trustedProxies,
	}
	for peer, expected := range map[string]limiter.Request{
		trustedPeer:   {IP: trustedPeer, Tenant: "acme", Tier: "paid", Priority: rule.Critical, User: "ann"},
		untrustedPeer: {IP: untrustedPeer, User: "ann"},
	} {
		actual, err := describeCall(c, peer, "", "X-Tenant: acme", "X-Tier: paid", "X-Priority: critical", "X-User: ann")
		expectRequest(t, actual, err, expected)
	}
	actual, err := describeCall(c, untrustedPeer, "", "X-Priority: low")
	expectRequest(t, actual, err, limiter.Request{IP: untrustedPeer, Priority: rule.Low})
}

func TestDescribe_RepeatedValues(t *testing.T) {
	actual, err := describeCall(Config{}, untrustedPeer, "", "X-API-Key: other", "X-API-Key: real", "Authorization: Bearer real")
	expectRequest(t, actual, err, limiter.Request{IP: untrustedPeer, Key: "real", SecondKey: "other"})
	_, err = describeCall(Config{}, untrustedPeer, "/", "X-API-Key: a", "X-API-Key: b", "X-API-Key: real")
	expectFieldError(t, err, "key")
	_, err = describeCall(Config{Tenant: Query("t")}, untrustedPeer, "/?t=a&t=b")
	expectFieldError(t, err, "tenant")
}

func TestDescribe_UnderscoreAliasesOnlyForClientValues(t *testing.T) {
	config := Config{Tier: Header("X-Tier"), User: ClientHeader("X-User"), TrustedProxies: trustedProxies}
	for _, name := range []string{"X_API_KEY", "x-api_key", "X_Api-Key"} {
		actual, err := describeCall(config, trustedPeer, "", name+": k", "X_Tier: paid", "X_User: u")
		expectRequest(t, actual, err, limiter.Request{IP: trustedPeer, Key: "k", User: "u"})
	}
}

func TestDescribe_ForbiddenCharacterInPath(t *testing.T) {
	for _, target := range []string{"/search/#", "/login HTTP/1.1"} {
		_, err := describeCall(Config{}, untrustedPeer, target)
		expectFieldError(t, err, "endpoint")
	}
}

func TestDescribe_Preflight(t *testing.T) {
	const origin, requestMethod = "Origin: https://app.example", "Access-Control-Request-Method: PUT"
	config := Config{Key: []Source{Header("X-API-Key"), Query("key"), Cookie("session")}}
	for _, c := range []struct {
		method, target string
		headers        []string
		expected       bool
	}{
		{"OPTIONS", "/", []string{origin, requestMethod}, true},
		{"OPTIONS", "/?key=k", []string{origin, requestMethod}, true},
		{"GET", "/", []string{origin, requestMethod}, false},
		{"OPTIONS", "/", []string{origin}, false},
		{"OPTIONS", "/", []string{requestMethod}, false},
		{"OPTIONS", "/", []string{origin, requestMethod, "Authorization: Digest k"}, false},
		{"OPTIONS", "/", []string{origin, requestMethod, "X_API_Key: k"}, false},
		{"OPTIONS", "/", []string{origin, requestMethod, "Cookie: session=k"}, false},
	} {
		if actual, _ := describeMethod(config, c.method, untrustedPeer, c.target, c.headers...); actual.Preflight != c.expected {
			t.Errorf("%s %s %q: Preflight = %t, expected %t", c.method, c.target, c.headers, actual.Preflight, c.expected)
		}
	}
}

func TestValidate_InvalidSettings(t *testing.T) {
	for flag, config := range map[string]Config{
		"--attribute-from": {Attributes: map[string]Source{"ip": Query("ip")}},
		"--priority-from":  {Priority: Const("urgent")},
	} {
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("error = %v, expected one that names %s", err, flag)
		}
	}
}
