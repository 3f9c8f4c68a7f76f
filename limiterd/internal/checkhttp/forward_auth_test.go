package checkhttp

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestForwardAuth_RequiresTrustedPeer(t *testing.T) {
	trusted := identity.Config{TrustedProxies: []identity.Network{identity.Network(netip.MustParsePrefix("10.0.0.0/8"))}}
	var log testclient.Log
	w := startServer(t, twoPerAddress, Config{Identity: trusted, Logger: log.NewLogger()})
	from := func(peer string) string {
		return w.serveThrough(t, func(l net.Listener) net.Listener { return testclient.RemapPeer(l, peer) }) + "/forward-auth"
	}
	const client = "X-Forwarded-For: 192.0.2.1"
	testclient.Get(t, from("198.51.100.7"), client).Expect(t, 403, "198.51.100.7", "--trusted-proxy")
	if !strings.Contains(log.String(), "198.51.100.7 is not a trusted gateway") {
		t.Errorf("log = %q, expected the untrusted peer", log.String())
	}
	testclient.Get(t, from("10.1.2.3"), client).Expect(t, 200).ExpectHeaders(t, "RateLimit-Remaining: 1")
	testclient.Get(t, w.url+"/forward-auth?ip=192.0.2.9&cost=0", client, "X-Forwarded-Uri: /"+strings.Repeat("a", 30000)).Expect(t, 200)
	testclient.Get(t, w.url+"/forward-auth", client).Expect(t, 429)
}

func TestForwardAuth_HeaderNamesInAnyCase(t *testing.T) {
	url := startServer(t, twoPerKey, Config{}).url
	testclient.GetRaw(t, url, "/forward-auth", "x-api-key: k").Expect(t, 200)
	testclient.GetRaw(t, url, "/forward-auth", "AUTHORIZATION: Bearer k").Expect(t, 200)
	testclient.GetRaw(t, url, "/forward-auth", "X_API-KEY: k").Expect(t, 429)
}
