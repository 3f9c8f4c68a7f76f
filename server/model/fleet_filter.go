package model

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// AnyRefusal is the [Filter.Outcome] that matches every refusal reason.
const AnyRefusal = "refused"

// Filter selects decisions. An empty field matches all.
type Filter struct {
	Rule     string
	Scope    rule.Scope
	Priority rule.Priority
	// Outcome is allowed, refused, would_refuse, or one refusal reason.
	Outcome string
	// These fields filter individual decisions but not counts. Key is a fingerprint or a masked key,
	// IP is an address or an IPv6 /64, and Endpoint is a path prefix.
	Tenant, User, IP, Key, Endpoint, Worker string
	// TrafficScope selects decisions by their check's namespace, and counts by their rule's.
	TrafficScope *TrafficScope
}

// ParseFilter parses a query whose parameters are the field names in lower case. Its error is a [rule.FieldErrors].
func ParseFilter(query url.Values) (Filter, error) {
	var fieldErrors rule.FieldErrors
	outcomes := append([]limiter.Reason{limiter.Reason(protocol.Allowed), AnyRefusal, limiter.Reason(protocol.WouldRefuse)}, limiter.Reasons...)
	filter := Filter{
		Rule: query.Get("rule"), Tenant: query.Get("tenant"), User: query.Get("user"), IP: query.Get("ip"),
		Key: query.Get("key"), Endpoint: query.Get("endpoint"), Worker: query.Get("worker"),
		Scope:    parseEnumParameter(query, "scope", rule.Scopes, &fieldErrors),
		Priority: parseEnumParameter(query, "priority", rule.Priorities, &fieldErrors),
		Outcome:  string(parseEnumParameter(query, "outcome", outcomes, &fieldErrors)),
	}
	if address, isValid := rule.ParseAddress(filter.IP); isValid {
		filter.IP = rule.FormatClient(address)
	}
	_, isFingerprint := rule.ParseFingerprint(filter.Key)
	if filter.Key != "" && !isFingerprint && !strings.Contains(filter.Key, "…") {
		fieldErrors = append(fieldErrors, rule.FieldError{Field: "key", Problem: "give the key's fingerprint (fp:…) or its masked form, never the key itself"})
	}
	if fieldErrors != nil {
		return Filter{}, fieldErrors
	}
	return filter, nil
}

func parseEnumParameter[T ~string](query url.Values, name string, choices []T, fieldErrors *rule.FieldErrors) T {
	value := T(strings.ToLower(query.Get(name)))
	if value != "" && !slices.Contains(choices, value) {
		*fieldErrors = append(*fieldErrors, rule.FieldError{Field: name, Problem: fmt.Sprintf("%.60q is not one of %v", value, choices)})
	}
	return value
}
