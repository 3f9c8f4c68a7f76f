package web

import (
	"testing"

	"github.com/weir-limiter/weir/web/internal/ruleform"
)

func TestMatchCovers(t *testing.T) {
	for _, c := range []struct {
		outer, inner string
		expected     bool
	}{
		{"tenant=a", "tenant=a; user=u", true},
		{"tenant=a; user=u", "tenant=a", false},
		{"tenant=a, b", "tenant=b", true},
		{"tenant=a", "tenant=a, b", false},
		{"tenant=trial-*", "tenant=trial-7", true},
		{"tenant=trial-*", "tenant=trial-eu-*", true},
		{"tenant=trial-eu-*", "tenant=trial-*", false},
		{"model=gpt*", "model=large", false},
		{"ip=10.0.0.0/8", "ip=10.1.2.3", true},
		{"ip=10.0.0.0/8", "ip=10.1.0.0/16", true},
		{"ip=10.0.0.0/16", "ip=10.0.0.0/8", false},
		{"endpoint=/v1/**", "endpoint=/v1/a/**", true},
		{"endpoint=/v1/*", "endpoint=/v1/**", false},
	} {
		outer, outerErr := ruleform.ParseMatch(c.outer)
		inner, innerErr := ruleform.ParseMatch(c.inner)
		if actual := matchCovers(&searchRule, outer, inner); actual != c.expected || outerErr != nil || innerErr != nil {
			t.Errorf("matchCovers(%s, %s) = %t (errors %v, %v), expected %t", c.outer, c.inner, actual, outerErr, innerErr, c.expected)
		}
	}
}
