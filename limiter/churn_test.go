package limiter_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Random rules, edits, outages, settlements and resets on a full table must cause no panic, deadlock or invalid decision.
func TestLimiter_RandomOperations(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			backend{"", int(seed % 4), rule.Auto, seed%8 > 4}.run(t, limiter.Config{MaxKeys: 12}, func(f *fixture) {
				edit := func(random *rand.Rand) {
					var rules []rule.Rule
					for i := range 3 {
						for {
							candidate := rule.Rule{ID: fmt.Sprint("r", i), Scope: pick(random, rule.ScopeKey, rule.ScopeKey, rule.ScopeGlobal),
								Algorithm: pick(random, append(rateAlgorithms, rule.Concurrency)...), Limit: pick[int64](random, 0, 1, 5, 200, 5000, 1e15),
								Window: pick[rule.Window](random, "1ms", "1s", "1m", "366d", rule.Day), Purpose: pick(random, rule.Plan, rule.Capacity, rule.Abuse),
								Consistency: pick(random, rule.Auto, rule.Strict, rule.Eventual, rule.Local), Action: pick(random, rule.Reject, rule.Reject, rule.Shadow), Subcounters: pick(random, 0, 0, 3)}
							if random.IntN(3) == 0 {
								candidate.Share = &rule.Share{By: "tenant"}
							}
							if _, err := candidate.Normalize(&secret); err == nil {
								rules = append(rules, candidate)
								break
							}
						}
					}
					f.setRules(rules...)
				}
				var group sync.WaitGroup
				for goroutine := range uint64(4) {
					group.Go(func() {
						random := rand.New(rand.NewPCG(seed, goroutine))
						for range 1200 {
							l := pick(random, f.workers...)
							request := limiter.Request{Key: fmt.Sprint(random.IntN(1 + random.IntN(20))), Tenant: fmt.Sprint(random.IntN(3)), Cost: pick[int64](random, 1, 1, 1, 7, 70000), WantTicket: true, Priority: pick(random, rule.Priorities...)}
							switch percentile := random.IntN(100); {
							case percentile < 2 && goroutine == 0:
								edit(random)
							case percentile == 2 && f.store != nil:
								f.store.isDown.Store(random.IntN(4) == 0)
							case percentile == 3:
								_ = l.Reset(background, "r1", request)
							case percentile == 4:
								_ = l.Refund(background, request)
							case percentile == 5:
								_, _ = l.Explain(background, request)
								l.BusyCounters(5)
								l.Shares()
							case percentile < 12:
								time.Sleep(time.Duration(random.IntN(800)) * time.Millisecond)
							case percentile < 16:
								_ = l.CheckTogether(background, []limiter.Request{request, request, alice}, make([]limiter.Decision, 3))
							default:
								d, _ := l.Check(background, request)
								if d.Remaining < 0 || d.Remaining > d.Limit || d.Reset < 0 || !d.Allowed && d.Reason != limiter.NeverFits && d.RetryAfter <= 0 {
									f.Errorf("decision = %+v, expected Remaining within the limit, and a positive wait on a refusal", d)
									return
								}
								if cost := random.Int64N(50); d.Allowed && percentile%3 == 0 {
									_, _ = pick(random, f.workers...).Settle(background, limiter.Settlement{Ticket: d.Ticket, Cost: &cost, Status: pick(random, 200, 503)})
								}
							}
						}
					})
				}
				group.Wait()
			})
		})
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }
