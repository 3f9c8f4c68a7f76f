package identity

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"net/textproto"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// Network is a range of addresses. As text it is a CIDR range or one address.
type Network netip.Prefix

// Loopback has the IPv4 and IPv6 loopback ranges.
var Loopback = []Network{Network(netip.MustParsePrefix("127.0.0.0/8")), Network(netip.MustParsePrefix("::1/128"))}

// UnmarshalText parses 10.0.0.0/8 or 10.1.2.3.
func (n *Network) UnmarshalText(text []byte) error {
	trimmed := strings.TrimSpace(string(text))
	prefix, err := netip.ParsePrefix(trimmed)
	if addr, addrErr := netip.ParseAddr(trimmed); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if err != nil {
		return fmt.Errorf("%q is neither an address nor a range such as 10.0.0.0/8", text)
	}
	if ipv4Bits := prefix.Bits() - 96; prefix.Addr().Is4In6() && ipv4Bits >= 0 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), ipv4Bits)
	}
	*n = Network(prefix)
	return nil
}

// AddressSource is the header in which trusted proxies send the client address. The zero value is X-Forwarded-For.
type AddressSource struct{ header string }

const forwardedHeader = "Forwarded"

// AddressHeader is a header with one address, such as CF-Connecting-IP, or a list as in X-Forwarded-For.
func AddressHeader(name string) AddressSource {
	return AddressSource{textproto.CanonicalMIMEHeaderKey(name)}
}

// Forwarded is the parameter "for" of the header Forwarded (RFC 7239).
func Forwarded() AddressSource { return AddressSource{forwardedHeader} }

// UnmarshalText parses header:NAME or forwarded.
func (s *AddressSource) UnmarshalText(text []byte) error {
	kindName, name := splitSource(text)
	switch {
	case kindName == "" && name == "":
		*s = AddressSource{}
	case kindName == "forwarded" && name == "":
		*s = Forwarded()
	case kindName == "header" && tokenPattern.MatchString(name):
		*s = AddressHeader(name)
	default:
		return fmt.Errorf("%q is not an address source: write header:NAME or forwarded", text)
	}
	return nil
}

// ParsePeer parses the remote address of a connection. One without an IP address, such as a
// Unix socket's, is local and becomes 127.0.0.1.
func ParsePeer(remote string) netip.Addr {
	if addr, ok := rule.ParseAddress(remote); ok {
		return addr
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// Trusts reports whether addr is one of the trusted proxies.
func (c *Config) Trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(c.TrustedProxies, func(n Network) bool { return netip.Prefix(n).Contains(addr) })
}

// ClientAddress returns the address of r's client, which may have a port or brackets.
func (c *Config) ClientAddress(r *http.Request) string {
	call := NewCall(r)
	return c.findClientAddress(&call, c.Trusts(call.Peer))
}

func (c *Config) findClientAddress(call *Call, isTrusted bool) string {
	if isTrusted {
		if hop := c.findUntrustedHop(call.Headers); hop != "" {
			return hop
		}
	}
	if call.peerText != "" {
		return call.peerText
	}
	return call.Peer.String()
}

// findUntrustedHop returns the rightmost hop that is not trusted: each trusted proxy appends its peer, so the
// client controls everything left of that. If there is none, it returns the leftmost hop that it could parse.
func (c *Config) findUntrustedHop(headers Headers) (hop string) {
	for _, line := range slices.Backward(headers.Values(cmp.Or(c.IP.header, "X-Forwarded-For"))) {
		for line != "" {
			var element string
			line, element = cutLastElement(line, ',')
			if c.IP.header == forwardedHeader {
				element = findForParameter(element)
			}
			addr, ok := rule.ParseAddress(element)
			if !ok {
				return hop
			}
			hop = element
			if !c.Trusts(addr) {
				return hop
			}
		}
	}
	return hop
}

// cutLastElement splits a list at its last separator outside a quoted string. It scans from the right, so that
// an unbalanced quote from the client cannot affect the elements that proxies appended.
func cutLastElement(list string, separator byte) (rest, element string) {
	inQuotes := false
	for i := len(list) - 1; i >= 0; i-- {
		switch {
		case list[i] == '"':
			isEscaped := inQuotes && i > 0 && list[i-1] == '\\'
			inQuotes = !inQuotes || isEscaped
		case list[i] == separator && !inQuotes:
			return list[:i], strings.TrimSpace(list[i+1:])
		}
	}
	return "", strings.TrimSpace(list)
}

// findForParameter returns the node in one element of Forwarded, without quotes or an obfuscated port.
func findForParameter(element string) string {
	for element != "" {
		var pair string
		element, pair = cutLastElement(element, ';')
		if name, value, _ := strings.Cut(pair, "="); strings.EqualFold(name, "for") {
			node, _, _ := strings.Cut(strings.Trim(value, `"`), ":_")
			return node
		}
	}
	return ""
}
