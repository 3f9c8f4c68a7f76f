package limiter_test

import (
	"math"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestCheck_ZeroLimit(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		r := newKeyRule(algorithm, 3, "1m")
		r.Overrides = []rule.Override{{Match: rule.Match{"key": {"alice"}}, Limit: 0}}
		f.setRules(r)
		expectEqual(f, "Limit", f.expectRefused(alice, limiter.NeverFits, 0).Limit, 0)
		f.expectAllowed(limiter.Request{Key: "bob"})
	})
}

func TestCheck_NoOverflow(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 1e9, "1s")
		r.Costs = []rule.Cost{{Match: rule.Match{"tier": {"expensive"}}, Cost: rule.MaxLimit}}
		f.setRules(r)
		f.expectAllowed(newCostRequest(1e9))
		f.expectRefused(limiter.Request{Key: "alice", Tier: "expensive", Cost: math.MaxInt64}, limiter.NeverFits, 0)
		if err := f.nextWorker().Close(background); err != nil { // stops the sweep, so that the entry stays and the year passes quickly
			f.Fatal(err)
		}
		time.Sleep(365 * 24 * time.Hour)
		expectEqual(f, "Remaining", f.expectAllowed(alice).Remaining, 1e9-1)
	})
}

func TestTokenBucket_BurstThenRate(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 17, "30s"))
		f.expectAdmitted(17, 20, alice)
		time.Sleep(30 * time.Second)
		f.expectAdmitted(17, 20, alice)
	})
}

func TestGCRA_PacedAtItsRate(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(rule.Rule{ID: "r", Scope: rule.ScopeKey, Algorithm: rule.GCRA, Limit: 10, Window: "700ms"})
		for range 200 {
			f.expectAdmitted(1, 2, alice)
			time.Sleep(70 * time.Millisecond)
		}
	})
}

func TestFixedWindow_CalendarPeriods(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setDate("2027-01-31T23:59:00Z")
		f.setRules(newKeyRule(rule.FixedWindow, 2, "month"))
		f.expectAdmitted(2, 2, alice)
		time.Sleep(f.expectRefused(alice, limiter.OverLimit, 60).RetryAfter)
		f.expectAdmitted(2, 2, alice)
		f.expectRefused(alice, limiter.OverLimit, 28*86400)

		f.setDate("2027-03-14T05:00:00Z")
		daily := newKeyRule(rule.FixedWindow, 1, "day")
		daily.Timezone = "America/New_York"
		f.setRules(daily)
		f.expectAllowed(alice)
		f.expectRefused(alice, limiter.OverLimit, 23*3600)
	})
}

func TestCheck_RefusalsAreNotCharged(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 5, "1s"))
		for second := range 10 {
			admitted := 0
			for range 10 {
				if f.check(alice).Allowed {
					admitted++
				}
				time.Sleep(100 * time.Millisecond)
			}
			if admitted < 4 || admitted > 5 && second > 0 {
				f.Fatalf("admitted %d in second %d, expected 4 or 5", admitted, second)
			}
		}
	})
}

func TestFixedWindow_SeveralRules(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 5, "1s"), newKeyRule(rule.FixedWindow, 60, "30s"), newKeyRule(rule.FixedWindow, 100, "5m"))
		for second := range 60 {
			expected := 0
			if second < 12 || second >= 30 && second < 38 {
				expected = 5
			}
			f.expectAdmitted(expected, 7, alice)
			time.Sleep(time.Second)
		}
	})
}

func TestConcurrency_LowPriorityUsesFreeSlots(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(rule.Rule{ID: "c", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Algorithm: rule.Concurrency, Limit: 4, Window: "1m"})
		for _, p := range []rule.Priority{rule.Critical, rule.High, rule.Normal} {
			f.settle(limiter.Settlement{Ticket: f.expectAllowed(limiter.Request{Priority: p}).Ticket})
		}
		f.expectAdmitted(4, 4, limiter.Request{Priority: rule.Low})
	})
}

func TestConcurrency_NoOvershootOrLeak(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.Concurrency, 10, "30s"))
		f.expectAllowed(alice) // never settled
		time.Sleep(10 * time.Second)
		held := f.checkConcurrently(8, newCostRequest(7))
		expectEqual(f, "admitted for the last slot", len(f.checkConcurrently(50, alice)), 1)
		f.expectRefused(alice, limiter.NoSlot, 20)
		done := limiter.Settlement{Ticket: held[0].Ticket}
		expectEqual(f, "counted of two settlements", [2]bool{f.settle(done), f.settle(done)}, [2]bool{true, false})
		f.expectAdmitted(1, 5, alice)
		time.Sleep(20 * time.Second)
		f.expectAdmitted(1, 5, alice)
	})
}
