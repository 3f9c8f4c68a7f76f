package limiter_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// BenchmarkWildcardRules gives each rule its own pattern, and spreads checks over a thousand of the rules.
func BenchmarkWildcardRules(b *testing.B) {
	const requestCount = 1000
	for _, family := range []struct{ name, attribute, pattern, value string }{
		{"whole segment", rule.AttrEndpoint, "/v1/report%d/*", "/v1/report%d/daily"},
		{"endpoint prefix", rule.AttrEndpoint, "/v1/report%d-*", "/v1/report%d-daily"},
		{"endpoint suffix", rule.AttrEndpoint, "/v1/files/*.type%d", "/v1/files/summary.type%d"},
		{"endpoint infix", rule.AttrEndpoint, "/v1/*-shop%d-*/orders", "/v1/eu-shop%d-main/orders"},
		{"tenant prefix", rule.AttrTenant, "org%d-*", "org%d-staging"},
		{"tenant suffix", rule.AttrTenant, "*.org%d.example", "api.org%d.example"},
		{"tenant infix", rule.AttrTenant, "*-org%d-*", "eu-org%d-staging"},
	} {
		for _, ruleCount := range []int{2000, 20_000} {
			b.Run(fmt.Sprintf("%s/%d", family.name, ruleCount), func(b *testing.B) {
				rules := make([]rule.Rule, ruleCount)
				for i := range rules {
					rules[i] = newHourlyRule(fmt.Sprint("r", i), rule.ScopeKey, rule.MaxLimit)
					rules[i].Match = rule.Match{family.attribute: {fmt.Sprintf(family.pattern, i)}}
				}
				l := limiter.New(limiter.Config{Secret: secret, Logger: slog.New(slog.DiscardHandler)})
				b.Cleanup(func() { _ = l.Close(background) })
				if err := l.SetRules(rules...); err != nil {
					b.Fatal(err)
				}
				requests := make([]limiter.Request, requestCount)
				for i, number := range rand.New(rand.NewPCG(1, 2)).Perm(ruleCount)[:requestCount] {
					value := fmt.Sprintf(family.value, number)
					requests[i] = limiter.Request{Key: "alice", Tenant: value}
					if family.attribute == rule.AttrEndpoint {
						requests[i] = limiter.Request{Key: "alice", Endpoint: value}
					}
				}
				for i := 0; b.Loop(); i++ {
					if decision, err := l.Check(background, requests[i%requestCount]); err != nil || decision.Rule == "" {
						b.Fatalf("decision = %+v, error = %v, expected a rule to apply", decision, err)
					}
				}
			})
		}
	}
}
