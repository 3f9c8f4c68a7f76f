package web

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/requestfield"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// findHidingMatches returns, for each of the ascending indexes, the match of the first unexpired override that
// precedes it and matches all of its requests, or nil. The first match wins, so a hidden override has no effect.
func findHidingMatches(r *rule.Rule, indexes []int, now time.Time) []rule.Match {
	matches := make([]rule.Match, len(indexes))
	for i, index := range indexes {
		matches[i] = r.GetOverride(index).Match
	}
	hiding := make([]rule.Match, len(indexes))
	for position := 0; len(indexes) > 0 && position < indexes[len(indexes)-1]; position++ {
		earlier := r.GetOverride(position)
		if isExpired(earlier.Expires, now) {
			continue
		}
		for i, index := range indexes {
			if position < index && hiding[i] == nil && matchCovers(r, earlier.Match, matches[i]) {
				hiding[i] = earlier.Match
			}
		}
	}
	return hiding
}

// isExpired takes the zero time to mean no expiry.
func isExpired(expiresAt, now time.Time) bool { return !expiresAt.IsZero() && !expiresAt.After(now) }

// matchCovers reports whether outer matches every request that inner matches. It may return a false negative for
// two different patterns.
func matchCovers(r *rule.Rule, outer, inner rule.Match) bool {
	for attribute, outerValues := range outer {
		innerValues, exists := inner[attribute]
		if !exists {
			return false
		}
		for _, value := range innerValues {
			if !slices.ContainsFunc(outerValues, func(pattern string) bool { return valueCovers(r, attribute, pattern, value) }) {
				return false
			}
		}
	}
	return true
}

func valueCovers(r *rule.Rule, attribute, pattern, value string) bool {
	switch {
	case pattern == value:
		return true
	case attribute == rule.AttrIP:
		return networkCovers(pattern, value)
	case !strings.Contains(pattern, "*"):
		return false
	case attribute == rule.AttrEndpoint && strings.Contains(value, "**") && !strings.HasSuffix(pattern, "/**"):
		return false
	}
	// A wildcard in value is matched as a literal character, which only a wildcard in pattern can match.
	return matchesValue(r, attribute, pattern, value)
}

func networkCovers(outer, inner string) bool {
	outerNetwork, err := netip.ParsePrefix(outer)
	if err != nil {
		return false
	}
	if address, ok := rule.ParseAddress(inner); ok {
		return outerNetwork.Contains(address)
	}
	innerNetwork, err := netip.ParsePrefix(inner)
	return err == nil && outerNetwork.Bits() <= innerNetwork.Bits() && outerNetwork.Contains(innerNetwork.Addr())
}

// matchesValue applies the engine's matcher to a request that has only attribute.
func matchesValue(r *rule.Rule, attribute, pattern, value string) bool {
	var q limiter.Request
	if field := requestfield.FindBuiltin(&q, attribute); field != nil {
		*field = value
	} else {
		q.Attributes = []rule.Attribute{{Name: attribute, Value: value}}
	}
	subject := rule.Subject{Tenant: q.Tenant, User: q.User, Tier: q.Tier, Endpoint: q.Endpoint, Method: q.Method, Priority: q.Priority}
	invalidField, _ := subject.Prepare(&rule.Secret{}, q.Attributes)
	return invalidField == "" && r.CompileMatch(rule.Match{attribute: {pattern}}).Matches(&subject)
}
