package rule

import (
	"encoding/binary"
	"math"
	"net/netip"
	"strings"
)

// clientPrefixBits is the IPv6 prefix that one subscriber is assigned, and within which it can change its address.
const clientPrefixBits = 64

// ParseAddress parses an IP address with an optional port, brackets or zone. An IPv4-mapped address becomes IPv4.
func ParseAddress(text string) (netip.Addr, bool) {
	text = strings.TrimSpace(text)
	var port string
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var closed bool
		text, port, closed = strings.Cut(inner, "]")
		if !closed {
			return netip.Addr{}, false
		}
		port = strings.TrimPrefix(port, ":")
	} else if strings.Count(text, ":") == 1 {
		text, port, _ = strings.Cut(text, ":")
	}
	text, _, _ = strings.Cut(text, "%")
	addr, err := netip.ParseAddr(text)
	validPort := !strings.ContainsFunc(port, func(r rune) bool { return r < '0' || r > '9' })
	return addr.Unmap(), err == nil && validPort
}

// FormatClient returns the client that an address belongs to, as a match value: an IPv4 address or an IPv6 /64.
func FormatClient(addr netip.Addr) string {
	addr = extractIPv4Client(addr)
	if addr.Is4() {
		return addr.String()
	}
	return netip.PrefixFrom(addr, clientPrefixBits).Masked().String()
}

// ipv4Embedding is an IPv6 range whose addresses contain an IPv4 client, for which a /64 is not one subscriber.
type ipv4Embedding struct {
	prefix netip.Prefix
	// leadingBits and leadingMask are the first 32 bits of prefix, which exclude most addresses with one comparison.
	leadingBits, leadingMask uint32
	offset                   int  // of the IPv4 address, in bytes
	mask                     byte // XORed with each of its bytes
}

func newIPv4Embedding(network string, offset int, mask byte) ipv4Embedding {
	prefix := netip.MustParsePrefix(network)
	return ipv4Embedding{
		prefix: prefix, offset: offset, mask: mask,
		leadingBits: binary.BigEndian.Uint32(prefix.Addr().AsSlice()), leadingMask: ^(uint32(math.MaxUint32) >> prefix.Bits()),
	}
}

var ipv4Embeddings = []ipv4Embedding{
	newIPv4Embedding("64:ff9b::/96", 12, 0),    // NAT64, RFC 6052
	newIPv4Embedding("64:ff9b:1::/48", 12, 0),  // local-use NAT64 with a /96 prefix, RFC 8215
	newIPv4Embedding("::ffff:0:0:0/96", 12, 0), // IPv4-translated, RFC 2765
	newIPv4Embedding("::/96", 12, 0),           // IPv4-compatible, RFC 4291
	newIPv4Embedding("2002::/16", 2, 0),        // 6to4, RFC 3056
	newIPv4Embedding("2001::/32", 12, 0xff),    // Teredo, RFC 4380
}

// extractIPv4Client returns the IPv4 client that addr embeds, or else addr.
func extractIPv4Client(addr netip.Addr) netip.Addr {
	if addr.Is4() {
		return addr
	}
	outer := addr.As16()
	leadingBits := binary.BigEndian.Uint32(outer[:])
	for i := range ipv4Embeddings {
		embedding := &ipv4Embeddings[i]
		if leadingBits&embedding.leadingMask != embedding.leadingBits || !embedding.prefix.Contains(addr) {
			continue
		}
		var client [4]byte
		for i := range client {
			client[i] = outer[embedding.offset+i] ^ embedding.mask
		}
		if client[0] != 0 { // 0.0.0.0/8 has no clients, and this excludes ::1
			return netip.AddrFrom4(client)
		}
	}
	return addr
}
