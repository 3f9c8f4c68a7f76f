package limiter_test

import (
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// workload is a set of rules, and a request whose key, tenant and user change from check to check.
type workload struct {
	name    string
	rules   func() []rule.Rule
	request limiter.Request
}

const unreachableLimit = 1_000_000_000_000

func fixedRules(rules ...rule.Rule) func() []rule.Rule { return func() []rule.Rule { return rules } }

func newScopeRule(scope rule.Scope) rule.Rule {
	return rule.Rule{ID: string(scope), Scope: scope, Limit: unreachableLimit, Window: "366d"}
}

func routeRules(count int) func() []rule.Rule {
	return func() (rules []rule.Rule) {
		for i := range count {
			r := newScopeRule(rule.ScopeKey)
			r.ID = fmt.Sprint("route-", i)
			r.Match = rule.Match{"endpoint": {fmt.Sprintf("/v1/r%d/**", i)}, "method": {"GET"}}
			rules = append(rules, r)
		}
		return rules
	}
}

func rulesWithOverrides(count int) func() []rule.Rule {
	return func() []rule.Rule {
		r := newScopeRule(rule.ScopeTenant)
		for i := range count {
			r.Overrides = append(r.Overrides, rule.Override{Match: rule.Match{"tenant": {"id" + strconv.Itoa(2*i)}}, Limit: unreachableLimit + 1})
		}
		return []rule.Rule{r}
	}
}

func newCapacityRule(limit int64) rule.Rule {
	return rule.Rule{
		ID: "capacity", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Limit: limit, Window: "1s", Share: &rule.Share{By: "tenant"},
		Priorities: []rule.Ranking{{Match: rule.Match{"tier": {"paid"}}, Priority: rule.High}},
	}
}

func workloads(ruleCount int) []workload {
	routed := limiter.Request{Endpoint: "/v1/r7/items/42", Method: "GET"}
	return []workload{
		{name: "token bucket", rules: fixedRules(newScopeRule(rule.ScopeKey))},
		{name: "fixed window", rules: fixedRules(newKeyRule(rule.FixedWindow, unreachableLimit, "1h"))},
		{name: "calendar month", rules: fixedRules(newKeyRule(rule.FixedWindow, unreachableLimit, rule.Month))},
		{name: "sliding window", rules: fixedRules(newKeyRule(rule.SlidingWindow, unreachableLimit, "1h"))},
		{name: "refused", rules: fixedRules(newKeyRule(rule.TokenBucket, 1, "1d"))},
		{name: "limit of 0", rules: fixedRules(newKeyRule(rule.TokenBucket, 0, "1d"))},
		{name: "refused by a log", rules: fixedRules(newKeyRule(rule.SlidingLog, 1, "1d"))},
		{name: "global", rules: fixedRules(newScopeRule(rule.ScopeGlobal))},
		{name: "shedding and sharing, under the limit", rules: fixedRules(newCapacityRule(unreachableLimit))},
		{name: "shedding and sharing, overloaded", rules: fixedRules(newCapacityRule(1000))},
		{
			name: "4 rules", rules: fixedRules(newScopeRule(rule.ScopeIP), newScopeRule(rule.ScopeTenant), newScopeRule(rule.ScopeUser), newScopeRule(rule.ScopeKey)),
			request: limiter.Request{IP: "[2001:db8::1]:443", Endpoint: "/v1//%73earch?q=1", Method: "get", Attributes: []limiter.Attribute{{Name: "model", Value: "large"}}},
		},
		{name: "10 rules loaded", rules: routeRules(10), request: routed},
		{name: fmt.Sprint(ruleCount, " rules loaded"), rules: routeRules(ruleCount), request: routed},
		{name: "10 overrides", rules: rulesWithOverrides(10)},
		{name: fmt.Sprint(10*ruleCount, " overrides"), rules: rulesWithOverrides(10 * ruleCount)},
	}
}

// start returns a function that makes the next check, after a warm-up with every key.
func (w workload) start(tb testing.TB, store limiter.Store, keys int) func() {
	l := limiter.New(limiter.Config{Store: store, Secret: secret, Logger: slog.New(slog.DiscardHandler)})
	tb.Cleanup(func() { _ = l.Close(background) })
	if err := l.SetRules(w.rules()...); err != nil {
		tb.Fatal(err)
	}
	names := make([]string, keys)
	callCount := 0
	for i := range names {
		names[i] = "id" + strconv.Itoa(i)
	}
	next := func() {
		callCount++
		if callCount == keys {
			callCount = 0
		}
		w.request.Key = names[callCount]
		w.request.Tenant = names[callCount]
		w.request.User = names[callCount]
		if d, err := l.Check(background, w.request); err != nil || d.Rule == "" {
			tb.Fatalf("decision = %+v, error = %v, expected a rule to apply", d, err)
		}
	}
	for range max(2*keys, 2000) {
		next()
	}
	return next
}

func BenchmarkCheck(b *testing.B) {
	for _, keys := range []int{1, 100_000, 1_000_000} {
		for _, w := range workloads(10_000) {
			b.Run(fmt.Sprint(keys, " keys/", w.name), func(b *testing.B) {
				next := w.start(b, nil, keys)
				b.ReportAllocs()
				for b.Loop() {
					next()
				}
			})
		}
	}
}

func BenchmarkCheck_LocalBudget(b *testing.B) {
	for _, keys := range []int{1, 100_000} {
		b.Run(fmt.Sprint(keys, " keys"), func(b *testing.B) {
			next := workloads(0)[0].start(b, &fakeStore{now: time.Now}, keys)
			for b.Loop() {
				next()
			}
		})
	}
}
