package rule

import (
	"net/netip"
	"testing"
)

func TestFormatClient_EmbeddedIPv4(t *testing.T) {
	for address, expected := range map[string]string{
		"192.0.2.45":                           "192.0.2.45",
		"64:ff9b::c000:22d":                    "192.0.2.45",
		"64:ff9b:1::c000:22d":                  "192.0.2.45",
		"::ffff:0:c000:22d":                    "192.0.2.45",
		"::c000:22d":                           "192.0.2.45",
		"2002:c000:22d:7::1":                   "192.0.2.45",
		"2001:0:4136:e378:8000:63bf:3fff:fdd2": "192.0.2.45",
		"2001:db8::c000:22d":                   "2001:db8::/64",
		"::1":                                  "::/64",
	} {
		if actual := FormatClient(netip.MustParseAddr(address)); actual != expected {
			t.Errorf("FormatClient(%s) = %s, expected %s", address, actual, expected)
		}
	}
}

func FuzzParseAddress(f *testing.F) {
	for _, text := range []string{"192.0.2.1:80", "[2001:db8::1%eth0]:443", "::ffff:10.0.0.1", " 10.0.0.1 ", "[", "1.2.3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		addr, ok := ParseAddress(text)
		if plain, err := netip.ParseAddr(text); err == nil && (!ok || addr != plain.WithZone("").Unmap()) {
			t.Fatalf("ParseAddress(%q) = %v, expected %v", text, addr, plain)
		}
		if !ok {
			return
		}
		if actual, expected := newSubject(t, AttrIP, text).IP, extractIPv4Client(addr).String(); actual != expected {
			t.Fatalf("Subject.IP of %q = %q, expected %q", text, actual, expected)
		}
	})
}
