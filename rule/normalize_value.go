package rule

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

// normalizeMatchValue validates one value of a match and returns its canonical form. It does not fingerprint credentials.
func normalizeMatchValue(attribute, value string) (string, error) {
	if value == "" {
		return "", nil
	}
	switch attribute {
	case AttrIP:
		return normalizeNetwork(value)
	case AttrEndpoint:
		return normalizeEndpoint(value)
	case AttrMethod:
		method := strings.ToUpper(strings.TrimSpace(value))
		if method == "" || strings.ContainsAny(method, " ,|/") {
			return "", fmt.Errorf("%q is not one method: write several as a list, such as [GET, POST]", value)
		}
		return method, nil
	case AttrPriority:
		priority := strings.ToLower(strings.TrimSpace(value))
		if priority == "" || Priority(priority).Rank() < 0 {
			return "", fmt.Errorf("%q is not one of critical, high, normal and low", value)
		}
		return priority, nil
	}
	return value, nil
}

func normalizeEndpoint(value string) (string, error) {
	value = strings.TrimSpace(value)
	if strings.ContainsAny(value, "?#") {
		return "", fmt.Errorf("%q could never match, since a path loses its query: remove it, from the ? or # on", value)
	}
	if strings.Contains(value, "://") {
		return "", fmt.Errorf("%q is a URL: give the path alone, such as /v1/search", value)
	}
	var segments []string
	for segment := range strings.SplitSeq(value, "/") {
		switch {
		case segment == "." || segment == "..":
			return "", fmt.Errorf("%q could never match, since paths are normalized first: remove the %q", value, segment)
		case segment != "**" && strings.Contains(segment, "**"):
			return "", fmt.Errorf("in %q, ** must be a whole segment, as in /v1/search/**; within a segment use *", value)
		case segment != "":
			segments = append(segments, segment)
		}
	}
	path := "/" + strings.Join(segments, "/")
	if strings.TrimSpace(path) != path {
		return "", fmt.Errorf("%q has a space before its last slash: remove it, or write it as %%20", value)
	}
	return path, nil
}

func normalizeNetwork(value string) (string, error) {
	if value == "*" {
		return value, nil
	}
	network, err := parseNetwork(value)
	if err != nil {
		return "", fmt.Errorf("%q is not an address or a CIDR range, such as 203.0.113.9 or 10.0.0.0/8", value)
	}
	if network.IsSingleIP() {
		return network.Addr().String(), nil
	}
	return network.String(), nil
}

func parseNetwork(value string) (netip.Prefix, error) {
	if !strings.Contains(value, "/") {
		addr, ok := ParseAddress(value)
		if !ok {
			return netip.Prefix{}, errors.New("not an address")
		}
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	network, err := netip.ParsePrefix(strings.TrimSpace(value))
	if mapped := network.Bits() - 96; err == nil && network.Addr().Is4In6() && mapped >= 0 {
		network = netip.PrefixFrom(network.Addr().Unmap(), mapped)
	}
	return network.Masked(), err
}
