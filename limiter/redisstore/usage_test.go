package redisstore

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// These tests show that only refill, a refund or a reset reduces usage, in process and on real Redis.

const monday = "2027-01-04T00:00:00Z"

var (
	basicRequest = limiter.Request{Tenant: "acme"}
	proRequest   = limiter.Request{Tenant: "acme", Tier: "pro"}
	proMatch     = rule.Match{"tier": {"pro"}}

	rateAlgorithmNames = []rule.Algorithm{rule.TokenBucket, rule.GCRA, rule.FixedWindow, rule.SlidingWindow, rule.SlidingLog}
)

// newTenantRule returns a rule whose whole limit fits at once.
func newTenantRule(algorithm rule.Algorithm, limit int64, window rule.Window, overrides ...rule.Override) rule.Rule {
	r := rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Algorithm: algorithm, Limit: limit, Window: window, Overrides: overrides}
	if algorithm == rule.GCRA {
		r.Burst = limit
	}
	return r
}

func forEachRateAlgorithm(t *testing.T, test func(*virtualFleet, rule.Algorithm)) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		for _, algorithm := range rateAlgorithmNames {
			t.Run(string(algorithm), func(t *testing.T) {
				b.run(t, monday, func(f *virtualFleet) { test(f, algorithm) })
			})
		}
	})
}

func forEachSubcounterAlgorithm(t *testing.T, test func(*virtualFleet, rule.Algorithm)) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		if algorithm == rule.SlidingLog {
			f.Skip("a log has no subcounters")
		}
		test(f, algorithm)
	})
}

// spend admits the given cost in one check, which is too large for any worker's initial budget.
func (f *virtualFleet) spend(cost int64, request limiter.Request) (ticket string) {
	f.Helper()
	request.Cost = cost
	decision := f.check(request)
	if !decision.Allowed {
		f.Fatalf("decision for cost %d = %+v, expected an admission", cost, decision)
	}
	return decision.Ticket
}

func TestUsage_AlternatingLimits(t *testing.T) {
	for attribute, overridden := range map[string]limiter.Request{"tier": proRequest, "user": {Tenant: "acme", User: "pro"}} {
		t.Run(attribute, func(t *testing.T) {
			forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
				f.setRule(newTenantRule(algorithm, 10, "1d", rule.Override{Match: rule.Match{attribute: {"pro"}}, Limit: 200}))
				f.spend(200, overridden)
				if attribute == "user" && (algorithm == rule.TokenBucket || algorithm == rule.GCRA) {
					f.spend(10, basicRequest) // an override for some of a tenant's requests has a separate bucket
				}
				time.Sleep(time.Second) // the low-balance hint reaches the other workers
				for range 4 {
					f.expectAdmitted(0, 1, basicRequest)
					f.expectAdmitted(0, 30, overridden)
				}
			})
		})
	}
}

func TestUsage_AlternatingLimitsAfterWindowEdit(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		override := rule.Override{Match: proMatch, Limit: 50}
		f.setRule(newTenantRule(algorithm, 10, "30d", override))
		f.spend(5, proRequest)
		f.setRule(newTenantRule(algorithm, 10, "1d", override))
		f.spend(45, proRequest)
		f.expectAdmitted(0, 3, basicRequest)
		f.expectAdmitted(0, 3, proRequest)
	})
}

func TestUsage_LowerOverrideExpires(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 200, "1d"))
		f.spend(150, basicRequest)
		override := rule.Override{Match: rule.Match{"tenant": {"acme"}}, Limit: 10, Expires: f.now().Add(2 * time.Second)}
		f.setRule(newTenantRule(algorithm, 200, "1d", override))
		f.expectAdmitted(0, 3, basicRequest)
		time.Sleep(3 * time.Second)
		f.expectRemaining(50, basicRequest)
	})
}

func TestUsage_RollbackAfterRestart(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 200, "1d"))
		f.spend(150, basicRequest)
		for _, limit := range []int64{10, 5, 40} {
			f.setRule(newTenantRule(algorithm, limit, "1d"))
			f.expectAdmitted(0, 3, basicRequest)
		}
		f.restartWorker(0)
		f.setRule(newTenantRule(algorithm, 200, "1d"))
		f.expectRemaining(50, basicRequest)
	})
}

func TestUsage_UnreportedWhenLimitIsLowered(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 10000, "365d"))
		f.expectAdmitted(99, 99, basicRequest)
		f.setRule(newTenantRule(algorithm, 10, "365d"))
		f.expectAdmitted(0, 6, basicRequest)
		f.setRule(newTenantRule(algorithm, 10000, "365d"))
		f.expectRemaining(9901, basicRequest)
	})
}

func TestUsage_SmallerLimitWaitsAtMostOneWindow(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 2, "4s", rule.Override{Match: proMatch, Limit: 200}))
		f.settle(limiter.Settlement{Ticket: f.spend(100, proRequest), Cost: new(int64(1000))})
		decision := f.check(basicRequest)
		if decision.Allowed || decision.RetryAfter > 4*time.Second {
			f.Fatalf("decision = %+v, expected a refusal with a RetryAfter of at most 4s", decision)
		}
		time.Sleep(decision.RetryAfter)
		f.expectAdmitted(1, 1, basicRequest)
		if algorithm != rule.SlidingLog { // a log has no debt
			f.expectRemaining(0, proRequest)
		}
	})
}

func TestUsage_LargerLimitDoesNotRefillSmallerOne(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		b.run(t, monday, func(f *virtualFleet) {
			f.setRule(newTenantRule(rule.TokenBucket, 2, "1m", rule.Override{Match: proMatch, Limit: 6000}))
			f.expectAdmitted(2, 3, basicRequest)
			for range 5 {
				time.Sleep(time.Second)
				f.spend(200, proRequest)
				time.Sleep(3 * time.Second)
				f.expectAdmitted(0, 3, basicRequest)
			}
		})
	})
}

func TestUsage_RegionShareShrinksAndGrows(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		if f.backend.consistency != rule.Auto || algorithm == rule.SlidingLog {
			f.Skip("regions divide only the shared counters of rules that are not strict")
		}
		f.setRule(newTenantRule(algorithm, 1000, "365d"))
		f.spend(900, basicRequest)
		f.expectAdmitted(0, 3, limiter.Request{Tenant: "acme", Cost: 500})
		counter := f.workers[0].BusyCounters(1)[0].Counter
		for _, step := range []struct {
			share     float64
			remaining int64
		}{{0.1, 0}, {0.5, 0}, {0.2, 0}, {1, 100}} {
			for _, worker := range f.workers {
				worker.SetRegionShares(map[uint64]float64{counter: step.share})
			}
			f.expectRemaining(step.remaining, basicRequest)
		}
	})
}

func TestUsage_SubcountersUnderSmallerLimit(t *testing.T) {
	forEachSubcounterAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		r := newTenantRule(algorithm, 8, "1d", rule.Override{Match: proMatch, Limit: 80})
		r.Subcounters = 4
		f.setRule(r)
		f.expectAdmitted(80, 90, proRequest)
		f.expectAdmitted(0, 6, basicRequest)
		f.expectAdmitted(0, 6, proRequest)
	})
}

func TestUsage_NumberOfSubcountersChanges(t *testing.T) {
	forEachSubcounterAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		const spentPerEdit = 15
		r := newTenantRule(algorithm, 103, "365d")
		counts := []int{1, 4, 7, 3, 1, 4}
		for _, count := range counts {
			r.Subcounters = count
			f.setRule(r)
			time.Sleep(time.Second) // a bucket's edit refreshes its TTL, under the new limit
			f.expectAdmitted(spentPerEdit, spentPerEdit, basicRequest)
		}
		f.expectAdmitted(int(r.Limit)-spentPerEdit*len(counts), 30, basicRequest)
	})
}

func TestUsage_SubcountersEditedWithoutChecks(t *testing.T) {
	for _, counts := range [][]int{{1, 8, 3}, {1, 8, 1}, {2, 4, 8}, {8, 1, 4}, {1, 4, 8, 2}} {
		t.Run(fmt.Sprint(counts), func(t *testing.T) {
			forEachSubcounterAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
				r := newTenantRule(algorithm, 40, "365d")
				for i, count := range counts {
					r.Subcounters = count
					f.setRule(r)
					if i == 0 {
						f.expectAdmitted(29, 29, basicRequest)
					}
					time.Sleep(time.Second) // a bucket's edit refreshes its TTL, under the new limit
				}
				f.check(limiter.Request{Tenant: "acme", Peek: true}) // it moves the usage
				time.Sleep(time.Second)
				f.expectAdmitted(11, 40, basicRequest)
			})
		})
	}
}

func TestUsage_SubcountersMovedUnderSmallerLimit(t *testing.T) {
	forEachSubcounterAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		r := newTenantRule(algorithm, 8, "365d", rule.Override{Match: proMatch, Limit: 80})
		r.Subcounters = 1
		f.setRule(r)
		f.expectAdmitted(60, 60, proRequest)
		r.Subcounters = 4
		f.setRule(r)
		f.check(limiter.Request{Tenant: "acme", Peek: true}) // it moves the usage
		time.Sleep(time.Second)
		f.expectAdmitted(0, 6, basicRequest)
		f.expectAdmitted(20, 40, proRequest)
	})
}

func TestUsage_LongerWindowWithoutChecks(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 20, "4s"))
		f.expectAdmitted(20, 20, basicRequest)
		f.setRule(newTenantRule(algorithm, 20, "1h"))
		time.Sleep(25 * time.Second) // past the old TTL and two sweeps
		f.expectAdmitted(0, 20, basicRequest)
	})
}

func TestUsage_LongerCalendarWindowWithoutChecks(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		b.run(t, "2027-01-04T23:59:55Z", func(f *virtualFleet) {
			f.setRule(newTenantRule(rule.FixedWindow, 20, rule.Day))
			f.expectAdmitted(20, 20, basicRequest)
			f.setRule(newTenantRule(rule.FixedWindow, 20, rule.Month))
			time.Sleep(25 * time.Second)
			f.expectAdmitted(0, 20, basicRequest)
		})
	})
}

func TestUsage_ShorterWindowRolledBack(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		b.run(t, monday, func(f *virtualFleet) {
			f.setRule(newTenantRule(rule.FixedWindow, 20, rule.Month))
			f.expectAdmitted(15, 15, basicRequest)
			f.setRule(newTenantRule(rule.FixedWindow, 20, "1s"))
			time.Sleep(15 * time.Second)
			f.expectAdmitted(2, 2, basicRequest)
			f.setRule(newTenantRule(rule.FixedWindow, 20, rule.Month))
			f.expectAdmitted(3, 20, basicRequest)
		})
	})
}

func TestUsage_NewRateAppliesFromTheEdit(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		b.run(t, monday, func(f *virtualFleet) {
			f.setRule(newTenantRule(rule.TokenBucket, 20, "20s"))
			f.spend(20, basicRequest)
			time.Sleep(5500 * time.Millisecond) // refills 5.5
			f.setRule(newTenantRule(rule.TokenBucket, 40, "20s"))
			time.Sleep(2 * time.Second) // refills 4
			f.expectRemaining(29, basicRequest)
			f.setRule(newTenantRule(rule.TokenBucket, 40, "1d"))
			time.Sleep(10 * time.Second)
			f.expectRemaining(29, basicRequest)
		})
	})
}

func TestSettle_FailureRefundsAreBounded(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 3, "4s"))
		for range 2 {
			admitted := 0
			for range 10 {
				if decision := f.check(basicRequest); decision.Allowed {
					admitted++
					f.settle(limiter.Settlement{Ticket: decision.Ticket, Status: 500})
				}
			}
			if admitted != 6 {
				f.Fatalf("%d of 10 requests reached the failing upstream, expected 6", admitted)
			}
			time.Sleep(8 * time.Second)
		}
	})
}

func TestSettle_CostWinsOverFailureRefund(t *testing.T) {
	forEachRateAlgorithm(t, func(f *virtualFleet, algorithm rule.Algorithm) {
		f.setRule(newTenantRule(algorithm, 2000, "1d"))
		f.settle(limiter.Settlement{Ticket: f.spend(1000, basicRequest), Status: 502, Cost: new(int64(700))})
		f.expectRemaining(1300, basicRequest)
	})
}

func TestSettle_CalendarPeriodStartsWithFullLimit(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		for _, window := range []rule.Window{rule.Day, rule.Week, rule.Month} {
			b.run(t, "2027-01-31T23:59:57Z", func(f *virtualFleet) { // a Sunday
				f.setRule(newTenantRule(rule.FixedWindow, 1000, window))
				prompt := f.spend(100, basicRequest)
				late := f.spend(100, basicRequest)
				f.settle(limiter.Settlement{Ticket: prompt, Cost: new(int64(50000))})
				if decision := f.check(limiter.Request{Tenant: "acme", Cost: 100}); decision.RetryAfter != 3*time.Second {
					f.Fatalf("%s: RetryAfter = %s, expected 3s", window, decision.RetryAfter)
				}
				time.Sleep(3 * time.Second)
				f.settle(limiter.Settlement{Ticket: late, Cost: new(int64(50000))})
				f.expectRemaining(1000, basicRequest)
			})
		}
	})
}

func TestConcurrency_RetryAfterFollowsHoldTimes(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		for _, holdTime := range []time.Duration{100 * time.Millisecond, time.Second, 7 * time.Second} {
			b.run(t, monday, func(f *virtualFleet) {
				expectRetryAfter := func(expected time.Duration) {
					f.Helper()
					for range f.workers {
						if decision := f.check(basicRequest); decision.Reason != limiter.NoSlot || decision.RetryAfter != expected {
							f.Fatalf("hold time %s: decision = %+v, expected NoSlot with RetryAfter %s", holdTime, decision, expected)
						}
					}
				}
				f.setRule(newTenantRule(rule.Concurrency, 2, "5m"))
				tickets := []string{f.spend(1, basicRequest), f.spend(1, basicRequest)}
				expectRetryAfter(5 * time.Minute)
				time.Sleep(holdTime)
				for _, ticket := range tickets {
					f.settle(limiter.Settlement{Ticket: ticket})
				}
				f.expectAdmitted(2, 2, basicRequest)
				expectRetryAfter(max(holdTime, time.Second))
			})
		}
	})
}
