package limiter_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// startOutage makes the store unresponsive, and waits for the breakers to open.
func (f *fixture) startOutage() {
	f.store.isDown.Store(true)
	time.Sleep(time.Second)
}

func (f *fixture) endOutage() {
	f.store.isDown.Store(false)
	time.Sleep(2 * time.Second)
}

func TestOutage_FailureModes(t *testing.T) {
	for mode, expected := range map[rule.FailureMode]int{rule.FailOpen: 27, rule.FailLocal: 9, rule.FailClosed: 0} {
		for _, algorithm := range append(rateAlgorithms, rule.Concurrency) {
			t.Run(string(mode)+"/"+string(algorithm), func(t *testing.T) {
				strict.run(t, limiter.Config{}, func(f *fixture) {
					r := newKeyRule(algorithm, 9, "1h")
					r.OnFailure = mode
					f.setRules(r)
					f.startOutage()
					start := time.Now()
					f.expectAdmitted(expected, 60, alice)
					expectEqual(f, "wait time", time.Since(start), 0)
					expectEqual(f, "Degraded", f.check(alice).Degraded && f.nextWorker().Status().Degraded, true)
					f.endOutage()
					expectEqual(f, "degraded afterwards", f.expectAllowed(limiter.Request{Key: "bob"}).Degraded || f.nextWorker().Status().Degraded, false)
				})
			})
		}
	}
}

func TestOutage_LocalShareIsAtLeastOneRequest(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		r := newHourlyRule("r", rule.ScopeKey, 2)
		r.OnFailure = rule.FailLocal
		f.setRules(r)
		f.startOutage()
		f.expectAdmitted(3, 12, alice)
	})
}

func TestOutage_OpenRuleKeepsReplica(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		strict.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(newKeyRule(algorithm, 9, "1h"))
			f.expectAdmitted(9, 12, alice)
			f.startOutage()
			f.expectAdmitted(0, 12, alice)
		})
	}
}

func TestOutage_NoWaitOnceBreakerIsOpen(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 6000, "1h"))
		f.store.isDown.Store(true)
		start := time.Now()
		f.expectAdmitted(3, 3, newCostRequest(60)) // each worker's initial budget covers one
		expectEqual(f, "Degraded", f.expectAllowed(newCostRequest(60)).Degraded, true)
		expectEqual(f, "wait time", time.Since(start), 100*time.Millisecond)
		time.Sleep(time.Second)
		start = time.Now()
		f.expectAdmitted(3, 3, newCostRequest(500))
		expectEqual(f, "wait time with the breaker open", time.Since(start), 0)
	})
}

func TestOutage_BacklogStaysInItsWindow(t *testing.T) {
	for _, b := range []backend{strict, auto} {
		for _, algorithm := range []rule.Algorithm{rule.FixedWindow, rule.TokenBucket} {
			b.run(t, limiter.Config{}, func(f *fixture) {
				f.setRules(newKeyRule(algorithm, 5, "10s"))
				f.startOutage()
				for range 28 {
					f.check(alice)
					time.Sleep(time.Second)
				}
				time.Sleep(7 * time.Second)
				f.endOutage()
				f.expectAdmitted(5, 20, alice)
			})
		}
	}
}

func TestOutage_UsageIsCountedOnce(t *testing.T) {
	for _, b := range []backend{strict, auto} {
		b.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(newHourlyRule("r", rule.ScopeKey, 30))
			f.expectAdmitted(4, 4, alice)
			f.store.isDown.Store(true)
			f.expectAdmitted(9, 9, alice)
			time.Sleep(5 * time.Second)
			f.endOutage()
			f.expectAdmitted(17, 40, alice)
		})
	}
}

func TestOutage_ClosedRuleSpendsLocalBudget(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		r := newHourlyRule("r", rule.ScopeKey, 600)
		r.OnFailure = rule.FailClosed
		f.setRules(r)
		f.startOutage()
		f.expectAdmitted(30, 100, alice)
		f.expectRefused(alice, limiter.StoreUnavailable, 1)
	})
}

func TestOutage_SettlementIsAppliedAfterwards(t *testing.T) {
	strict.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.Concurrency, 4, "5m"))
		var tickets []string
		for range 4 {
			tickets = append(tickets, f.expectAllowed(alice).Ticket)
		}
		f.store.isDown.Store(true)
		time.Sleep(time.Second)
		for _, ticket := range tickets {
			_, err := f.nextWorker().Settle(background, limiter.Settlement{Ticket: ticket})
			expectEqual(f, "error", err, limiter.ErrStoreUnavailable)
		}
		f.store.isDown.Store(false)
		time.Sleep(5 * time.Second)
		f.expectAdmitted(4, 5, alice)
	})
}

func TestOutage_LongOutageIsCounted(t *testing.T) {
	for _, seconds := range []int{20, 300} {
		autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(newKeyRule(rule.FixedWindow, 10_000_000, rule.Month))
			f.store.isDown.Store(true)
			time.Sleep(time.Second)
			for range seconds {
				f.expectAllowed(newCostRequest(20000))
				time.Sleep(time.Second)
			}
			f.store.isDown.Store(false)
			time.Sleep(30 * time.Second)
			e, _ := f.nextWorker().Explain(background, alice)
			if used := 10_000_000 - e.Rules[0].Remaining; used < int64(seconds)*20000-200000 {
				f.Errorf("outage of %d s: usage = %d, expected at least %d", seconds, used, seconds*20000-200000)
			}
		})
	}
}

func TestOutage_StrictRuleReportsAllUsage(t *testing.T) {
	strict.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 3000, rule.Day))
		f.store.isDown.Store(true)
		time.Sleep(time.Second)
		f.expectAdmitted(57, 57, alice)
		f.store.isDown.Store(false)
		time.Sleep(time.Minute)
		e, _ := f.nextWorker().Explain(background, alice)
		expectEqual(f, "remaining", e.Rules[0].Remaining, 3000-57)
	})
}

func TestOutage_KeyUnderLimitIsNotRefused(t *testing.T) {
	for _, workers := range []int{3, 10} {
		backend{"", workers, rule.Auto, false}.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(newKeyRule(rule.TokenBucket, 6000, "1m"))
			run := func(seconds int) (refused int) {
				for range seconds * 80 {
					refused += 1 - f.countAdmitted(1, alice)
					time.Sleep(time.Second / 80)
				}
				return refused
			}
			run(5)
			f.store.isDown.Store(true)
			during := run(100)
			f.store.isDown.Store(false)
			after := run(5)
			e, _ := f.nextWorker().Explain(background, alice)
			if during+after > 0 || e.Rules[0].Remaining < 5000 {
				f.Errorf("refused %d during and %d after the outage with %d remaining, expected none and at least 5000", during, after, e.Rules[0].Remaining)
			}
		})
	}
}
