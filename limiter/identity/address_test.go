package identity

import (
	"strings"
	"testing"
)

func TestDescribe_ClientAddress(t *testing.T) {
	const xff, forwarded = "X-Forwarded-For: ", "Forwarded: "
	for _, c := range []struct {
		source, peer string
		headers      []string
		expected     string
	}{
		{"", untrustedPeer + ":1000", []string{xff + "192.0.2.1"}, untrustedPeer},
		{"", trustedPeer, nil, trustedPeer},
		{"", trustedPeer, []string{xff + "192.0.2.1", forwarded + "for=192.0.2.2"}, "192.0.2.1"},
		{"", "[::ffff:10.0.0.1]:80", []string{xff + "192.0.2.1"}, "192.0.2.1"},
		{"", trustedPeer, []string{xff + "203.0.113.1, 192.0.2.1, 10.0.0.2"}, "192.0.2.1"},
		{"", trustedPeer, []string{xff + "203.0.113.1", xff + "192.0.2.1", xff + "10.0.0.2"}, "192.0.2.1"},
		{"", trustedPeer, []string{xff + "invalid,[2001:db8::1]:443"}, "[2001:db8::1]:443"},
		{"", trustedPeer, []string{xff + "10.0.0.3, 10.0.0.2"}, "10.0.0.3"},
		{"", trustedPeer, []string{xff + "203.0.113.1, unknown, 10.0.0.2"}, "10.0.0.2"},
		{"", trustedPeer, []string{xff + "203.0.113.1, unknown"}, trustedPeer},
		{"", "@", []string{xff + "203.0.113.1"}, "127.0.0.1"},

		{"header:cf-connecting-ip", trustedPeer, []string{"CF-Connecting-IP: 192.0.2.1", xff + "203.0.113.1"}, "192.0.2.1"},
		{"header:cf-connecting-ip", trustedPeer, []string{xff + "203.0.113.1"}, trustedPeer},
		{"header:cf-connecting-ip", untrustedPeer, []string{"CF-Connecting-IP: 192.0.2.1"}, untrustedPeer},

		{"forwarded", trustedPeer, []string{forwarded + "for=192.0.2.1;proto=http;by=203.0.113.43", xff + "203.0.113.1"}, "192.0.2.1"},
		{"forwarded", trustedPeer, []string{forwarded + `For="[2001:db8::17]:4711"`}, "[2001:db8::17]:4711"},
		{"forwarded", trustedPeer, []string{forwarded + `for="192.0.2.1:_port"`}, "192.0.2.1"},
		{"forwarded", trustedPeer, []string{forwarded + "for=203.0.113.1, for=192.0.2.1", forwarded + "for=10.0.0.2"}, "192.0.2.1"},
		{"forwarded", trustedPeer, []string{forwarded + `for=192.0.2.1;host="a\",for=203.0.113.1;b"`}, "192.0.2.1"},
		{"forwarded", trustedPeer, []string{forwarded + "for=203.0.113.1, for=_hidden"}, trustedPeer},
		{"forwarded", untrustedPeer, []string{forwarded + "for=192.0.2.1"}, untrustedPeer},
	} {
		config := Config{TrustedProxies: trustedProxies}
		if err := config.IP.UnmarshalText([]byte(c.source)); err != nil {
			t.Fatal(err)
		}
		if actual, _ := describeCall(config, c.peer, "/", c.headers...); actual.IP != c.expected {
			t.Errorf("source %q, peer %s, %q: IP = %s, expected %s", c.source, c.peer, c.headers, actual.IP, c.expected)
		}
	}
}

// FuzzClientAddress verifies that nothing a client writes before its own hop changes its address.
func FuzzClientAddress(f *testing.F) {
	f.Add("203.0.113.1, 10.0.0.9", "/a/b?k=%zz")
	f.Add(`for="203.0.113.1`, "/a/%2F..")
	f.Fuzz(func(t *testing.T, forged, target string) {
		for _, source := range []AddressSource{{}, Forwarded()} {
			c := Config{IP: source, TrustedProxies: trustedProxies, Key: []Source{PathAfter("/a")}, User: Query("k")}
			actual, _ := describeCall(c, trustedPeer, strings.NewReplacer("#", "", " ", "").Replace(target),
				"X-Forwarded-For: "+forged+", "+untrustedPeer, "Forwarded: "+forged+`, for="`+untrustedPeer+`"`)
			if actual.IP != untrustedPeer {
				t.Errorf("source %v: IP = %q, expected %q", source, actual.IP, untrustedPeer)
			}
		}
	})
}
