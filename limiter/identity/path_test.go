package identity

import (
	"testing"

	"github.com/weir-limiter/weir/limiter"
)

func TestPathSource_Spellings(t *testing.T) {
	config := Config{Tenant: parseSource(t, "path:/*/orgs/{tenant}")}
	for target, expected := range map[string]string{
		"/v1/orgs/acme/jobs?a=b": "acme", "/v1//orgs/%61cme": "acme", "/v1/x/../orgs/acme": "acme", "/V1/ORGS/acme": "acme",
		"/v1/orgs/acme;jsessionid=1": "acme", "/v1/orgs/acme%2Fweb": "acme", "/v1/users/acme": "", "/v1/orgs": "",
	} {
		if actual, err := describeCall(config, untrustedPeer, target); err != nil || actual.Tenant != expected {
			t.Errorf("%s: tenant = %q, %v; expected %q", target, actual.Tenant, err, expected)
		}
	}
}

func TestPathSource_InterpretationsDisagree(t *testing.T) {
	config := Config{Tenant: PathAfter("/orgs")}
	for _, target := range []string{"/orgs/acme/../other", "/orgs/other%2F..%2Facme"} {
		_, err := describeCall(config, untrustedPeer, target)
		expectFieldError(t, err, "tenant")
	}
}

func TestPathSource_RedactsOnlyTheKey(t *testing.T) {
	config := Config{Key: []Source{PathAfter("/hooks")}}
	for _, c := range []struct{ target, key, endpoint string }{
		{"/hooks/s3cret/a%2541?q=1", "s3cret", "/hooks/-/a%2541"},
		{"/HOOKS//%733cret;v=1/a%2Fb/", "s3cret", "/HOOKS//-;v=1/a%2Fb/"},
		{"/hooks/hooks/hooks", "hooks", "/hooks/-/hooks"},
		{"/other/s3cret", "", "/other/s3cret"},
	} {
		actual, err := describeCall(config, untrustedPeer, c.target)
		expectRequest(t, actual, err, limiter.Request{IP: untrustedPeer, Key: c.key, Endpoint: c.endpoint})
	}
	_, err := describeCall(config, untrustedPeer, "/x/s3cret/../../hooks/s3cret")
	expectFieldError(t, err, "endpoint")
}
