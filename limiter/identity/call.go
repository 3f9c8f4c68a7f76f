package identity

import (
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter"
)

// HostAttribute is the custom attribute that holds a request's host.
const HostAttribute = "host"

// Call is a request as an entry point received it.
type Call struct {
	// Peer is the remote address of the connection.
	Peer   netip.Addr
	Method string
	// Host is the Host header or the authority, as it was sent.
	Host string
	// Target is the path and query, as they were sent.
	Target  string
	Headers Headers

	// peerText is Peer as a substring of the remote address, if it is one, which saves an allocation.
	peerText string
	tokens   tokenMemo
	body     io.Reader
}

// Headers returns every value of a header, as [net/http.Header] does. The slice is valid until the next call.
type Headers interface {
	Values(name string) []string
}

// JSONBody is a request body that has been parsed for the fields of [Config.ListJSONFields].
type JSONBody interface {
	// FieldValues returns the values of a field, which a document may repeat.
	FieldValues(name string) []string
}

// canonicalHeaders is an [http.Header] that skips canonicalization: sources store canonical names.
type canonicalHeaders http.Header

func (c canonicalHeaders) Values(name string) []string { return c[name] }

// NewCall returns the call of r.
func NewCall(r *http.Request) Call {
	peer, peerText := splitRemoteAddress(r.RemoteAddr)
	return Call{
		Peer: peer, peerText: peerText,
		Method: r.Method, Host: r.Host, Target: getTarget(r.URL), Headers: canonicalHeaders(r.Header), body: r.Body,
	}
}

// splitRemoteAddress returns the peer, and its text if remote is an IPv4 address and a port. netip accepts only the
// canonical form of such an address.
func splitRemoteAddress(remote string) (peer netip.Addr, text string) {
	if parsed, err := netip.ParseAddrPort(remote); err == nil && parsed.Addr().Is4() {
		return parsed.Addr(), remote[:strings.LastIndexByte(remote, ':')]
	}
	return ParsePeer(remote), ""
}

// getTarget returns the path and query of u as they were sent. [url.URL.RequestURI] alone does not: if the path
// has a byte that should have been escaped, it encodes the decoded path again, which turns %2F into a slash.
// [http.Request.RequestURI] would ignore the rewrites of outer middleware, such as [http.StripPrefix].
func getTarget(u *url.URL) string {
	if u.RawPath == "" {
		return u.RequestURI()
	}
	if decoded, _ := url.PathUnescape(u.RawPath); decoded != u.Path {
		return u.RequestURI() // outer middleware has rewritten only Path
	}
	if u.RawQuery == "" {
		return u.RawPath
	}
	return u.RawPath + "?" + u.RawQuery
}

// AddHost adds [HostAttribute] to request, unless a source or the application has set it.
func (c *Call) AddHost(request *limiter.Request) {
	isHost := func(attribute limiter.Attribute) bool { return attribute.Name == HostAttribute }
	if host := normalizeHost(c.Host); host != "" && !slices.ContainsFunc(request.Attributes, isHost) {
		request.Attributes = append(request.Attributes, limiter.Attribute{Name: HostAttribute, Value: host})
	}
}

// normalizeHost returns host in lower case, without a port, brackets or a trailing dot.
func normalizeHost(host string) string {
	if address, isBracketed := strings.CutPrefix(host, "["); isBracketed {
		host, _, _ = strings.Cut(address, "]")
	} else {
		host, _, _ = strings.Cut(host, ":")
	}
	return strings.ToLower(strings.TrimSuffix(host, "."))
}
