package server_test

import (
	"testing"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestRuleSearch_MatchesRule(t *testing.T) {
	s := servertest.Start(t)
	r := rule.Rule{
		ID:          "search-plan",
		Description: "Monthly quota",
		Match:       rule.Match{"endpoint": {"/x/**"}, "method": {"GET", "POST"}},
		Except:      rule.Matches{{"ip": {"10.0.0.0/8"}}},
		Costs:       []rule.Cost{{Match: rule.Match{"model": {"large"}}}},
		Priorities:  []rule.Ranking{{Match: rule.Match{"tier": {"batch"}}}},
		Overrides: []rule.Override{
			{Match: rule.Match{"tenant": {"Acme"}}, Reason: "launch week"},
			{Match: rule.Match{"key": {s.Fingerprint("sk_Live1"), s.Fingerprint("c2s==")}}},
		},
	}
	for query, expected := range map[string]bool{
		"":                         true,
		"PLAN quota":               true,
		"plan missing":             false,
		"endpoint=/x":              true,
		"endpoint=/y":              false,
		"method=/x":                false,
		"endpoint=":                true,
		"user=":                    false,
		"method=get,post; tenant=": true,
		"method=get,put":           false,
		"10.0.0.0":                 true,
		"ip=10.0":                  true,
		"model=large":              true,
		"tier=batch":               true,
		"tenant=acme":              true,
		"launch":                   true,
		"sk_Live1":                 true,
		"key=sk_Live1":             true,
		"sk_live1":                 false,
		"c2s==":                    true,
	} {
		if actual := s.ParseRuleSearch(query).MatchesRule(&r); actual != expected {
			t.Errorf("MatchesRule for %q = %t, expected %t", query, actual, expected)
		}
	}
}

func FuzzParseRuleSearch_FindsQueryInDescription(f *testing.F) {
	for _, query := range []string{"a=b,c; D", "=", "key=", "c2s==", "İ\xff"} {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		s := servertest.Start(t)
		if !s.ParseRuleSearch(query).MatchesRule(&rule.Rule{Description: query}) {
			t.Errorf("MatchesRule = false for the query and description %q, expected true", query)
		}
	})
}
