// Package identity extracts the attributes of an HTTP or gRPC request. Values that a client could forge
// are read only from trusted proxies, unless their source says otherwise.
package identity

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Config has the sources of a request's attributes. With the zero value the key is the credential of
// Authorization or X-API-Key, the address is the peer's, and no other header has any effect.
// The tags define limiterd's flags.
type Config struct {
	Key        []Source          `name:"key-from" placeholder:"SOURCE" help:"The sources of the API key: authorization, bearer, basic-user, header:NAME, cookie:NAME, query:NAME, path:/PREFIX/{}, jwt:CLAIM, json:FIELD or const:VALUE (default: authorization,header:X-API-Key)."`
	Tenant     Source            `name:"tenant-from" placeholder:"SOURCE" help:"The source of the tenant. header:NAME is read only from a trusted proxy, and client-header:NAME from any peer."`
	User       Source            `name:"user-from" placeholder:"SOURCE" help:"The source of the user."`
	Tier       Source            `name:"tier-from" placeholder:"SOURCE" help:"The source of the tier."`
	Priority   Source            `name:"priority-from" placeholder:"SOURCE" help:"The source of the priority. The value low is accepted from any peer."`
	Attributes map[string]Source `name:"attribute-from" mapsep:"," placeholder:"NAME=SOURCE" help:"The source of a custom attribute."`
	IP         AddressSource     `name:"ip-from" placeholder:"SOURCE" help:"Where a trusted proxy puts the client address: header:NAME or forwarded (default: header:X-Forwarded-For)."`
	// TrustedProxies are the peers from which IP and [Header] sources are read.
	TrustedProxies []Network `name:"trusted-proxy" placeholder:"CIDR" help:"A proxy from which the client address and identity headers are accepted."`
	// JWT verifies the tokens of [Claim] sources. With it, the key of a valid token is its issuer and subject.
	JWT TokenVerifier `kong:"-"`
}

var defaultKeySources = []Source{Authorization(), Header("X-API-Key")}

func (c *Config) getKeySources() []Source {
	if len(c.Key) == 0 {
		return defaultKeySources
	}
	return c.Key
}

// Describe fills in request from call, and reuses the capacity of request.Attributes. It returns a
// [*limiter.RequestError] if an attribute has conflicting values, because the upstream might use either.
// The caller completes the request with [Call.AddHost].
func (c *Config) Describe(call *Call, request *limiter.Request) error {
	// HTTP forbids both characters. Some routers end the path at one and others don't, so no rule could match for all.
	if path, _, _ := strings.Cut(call.Target, "?"); strings.Contains(path, "#") || strings.Contains(path, " ") {
		return &limiter.RequestError{Field: rule.AttrEndpoint, Problem: "the path contains # or a space: percent-encode it"}
	}
	r := reader{call: *call, isTrusted: c.Trusts(call.Peer)}
	r.call.tokens = tokenMemo{verifier: c.JWT}
	*request = limiter.Request{
		Method:     call.Method,
		Endpoint:   call.Target,
		IP:         c.findClientAddress(call, r.isTrusted),
		Preflight:  call.Method == http.MethodOptions && c.isPreflight(call),
		Attributes: request.Attributes[:0],
		Provenance: c,
	}
	r.readKeys(c.getKeySources(), request)
	request.Tenant = r.readValue(rule.AttrTenant, &c.Tenant)
	request.User = r.readValue(rule.AttrUser, &c.User)
	request.Tier = r.readValue(rule.AttrTier, &c.Tier)
	request.Priority = r.readPriority(&c.Priority)
	for name, source := range c.Attributes {
		if value := r.readValue(name, &source); value != "" {
			request.Attributes = append(request.Attributes, limiter.Attribute{Name: name, Value: value})
		}
	}
	return r.err
}

// isPreflight reports whether an OPTIONS request is a CORS preflight. A browser sends no credentials in
// one, so a request that has them is an ordinary call, which a handler for every method would serve.
func (c *Config) isPreflight(call *Call) bool {
	hasHeader := func(name string) bool { return len(call.Headers.Values(name)) > 0 }
	if !hasHeader("Origin") || !hasHeader("Access-Control-Request-Method") || hasHeader("Authorization") {
		return false
	}
	var keys valueSet
	for _, source := range c.getKeySources() {
		if source.kind == kindHeader || source.kind == kindClientHeader || source.kind == kindCookie {
			source.collectKeys(call, &keys)
		}
	}
	return keys.first == ""
}

// Supplies reports whether a request that c describes can have the attribute.
func (c *Config) Supplies(attribute string) bool {
	source, isCustom := c.Attributes[attribute]
	switch attribute {
	case rule.AttrTenant:
		source = c.Tenant
	case rule.AttrUser:
		source = c.User
	case rule.AttrTier:
		source = c.Tier
	default:
		if !isCustom {
			return attribute == HostAttribute || slices.Contains(rule.BuiltinAttributes, attribute)
		}
	}
	return source.kind != kindNone && (source.kind != kindHeader || len(c.TrustedProxies) > 0)
}

// Validate rejects settings that would fail every request or have no effect.
func (c *Config) Validate() error {
	for name := range c.Attributes {
		if name == "" || slices.Contains(rule.BuiltinAttributes, name) {
			return fmt.Errorf("--attribute-from: the name %q is empty or built in", name)
		}
	}
	if c.Priority.kind == kindConst && rule.Priority(strings.ToLower(c.Priority.name)).Rank() < 0 {
		return fmt.Errorf("--priority-from: %q is not one of critical, high, normal and low", c.Priority.name)
	}
	return nil
}

// ReadsClaims reports whether a source is a [Claim], which reads nothing without [Config.JWT].
func (c *Config) ReadsClaims() bool { return len(c.listNames(kindClaim)) > 0 }

// ListJSONFields returns the names of the [JSONField] sources.
func (c *Config) ListJSONFields() []string { return c.listNames(kindJSON) }

func (c *Config) listNames(kind sourceKind) (names []string) {
	for _, source := range slices.Concat(c.Key, []Source{c.Tenant, c.User, c.Tier, c.Priority}, slices.Collect(maps.Values(c.Attributes))) {
		if source.kind == kind {
			names = append(names, source.name)
		}
	}
	return names
}

// reader reads the attributes of one call, and keeps the last error.
type reader struct {
	// call is a copy, because a pointer here would move the original to the heap.
	call      Call
	isTrusted bool
	err       error
}

func (r *reader) readKeys(sources []Source, request *limiter.Request) {
	var keys valueSet
	for i := range sources {
		source := &sources[i]
		source.collectKeys(&r.call, &keys)
		if source.kind != kindPath {
			continue
		}
		var isRedacted bool
		if request.Endpoint, isRedacted = source.redactPath(request.Endpoint); !isRedacted {
			r.err = &limiter.RequestError{Field: rule.AttrEndpoint, Problem: "the position of the key in the path is ambiguous: send the path with its dot segments resolved"}
		}
	}
	if keys.hasMore {
		r.err = &limiter.RequestError{Field: rule.AttrKey, Problem: "the request has more than two different keys"}
	}
	request.Key = r.call.tokens.resolveKey(keys.first)
	if secondKey := r.call.tokens.resolveKey(keys.second); secondKey != request.Key {
		request.SecondKey = secondKey
	}
}

func (r *reader) readValue(attribute string, source *Source) string {
	if source.kind == kindNone || source.kind == kindHeader && !r.isTrusted {
		return ""
	}
	var values valueSet
	source.collectValues(&r.call, &values)
	if values.second != "" {
		r.err = &limiter.RequestError{Field: attribute, Problem: "the request gives it more than once, with different values"}
	}
	return values.first
}

// readPriority also accepts low from an untrusted peer, which gains nothing by it.
func (r *reader) readPriority(source *Source) rule.Priority {
	if r.isTrusted || source.kind != kindHeader {
		return rule.Priority(r.readValue(rule.AttrPriority, source))
	}
	var values valueSet
	source.collectValues(&r.call, &values)
	if strings.EqualFold(values.first, string(rule.Low)) {
		return rule.Low
	}
	return ""
}
