package limiter_test

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestRetryAfter_RoundedUp(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 1, "2s"))
		f.expectAllowed(alice)
		if algorithm == rule.SlidingWindow {
			time.Sleep(2 * time.Second) // its usage also counts in the next window
		}
		time.Sleep(500 * time.Millisecond)
		f.expectRefused(alice, limiter.OverLimit, 2)
		time.Sleep(1400 * time.Millisecond)
		time.Sleep(f.expectRefused(alice, limiter.OverLimit, 1).RetryAfter)
		f.expectAllowed(alice)
	})
}

func TestRetryAfter_ExactToTheMicrosecond(t *testing.T) {
	rapid.Check(t, func(p *rapid.T) {
		r := newKeyRule(rapid.SampledFrom(rateAlgorithms).Draw(p, "algorithm"), rapid.Int64Range(1, 50).Draw(p, "limit"), rapid.SampledFrom([]rule.Window{"100ms", "7s"}).Draw(p, "window"))
		b := rapid.SampledFrom([]backend{inProcess, strict, auto}).Draw(p, "backend")
		costs := rapid.SliceOfN(rapid.Int64Range(1, r.Limit), 7, 7).Draw(p, "costs")
		gaps := rapid.SliceOfN(rapid.Int64Range(0, 900_000), 7, 7).Draw(p, "gaps")
		b.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(r)
			for i, cost := range costs {
				time.Sleep(time.Duration(gaps[i]) * time.Microsecond)
				if d := f.check(newCostRequest(cost)); !d.Allowed {
					time.Sleep(d.RetryAfter - time.Microsecond)
					f.expectRefused(newCostRequest(cost), limiter.OverLimit, 1)
					time.Sleep(time.Microsecond)
					f.expectAllowed(newCostRequest(cost))
				}
			}
		})
	})
}

func TestRetryAfter_SlidingWindowDecay(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.SlidingWindow, 60, "1m"))
		f.expectAllowed(newCostRequest(60))
		time.Sleep(72 * time.Second)
		f.expectAllowed(newCostRequest(12))
		f.expectRefused(alice, limiter.OverLimit, 1)
	})
}

func TestRetryAfter_LongestOfSeveralRules(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 1, "1s"), newKeyRule(rule.TokenBucket, 1, "1h"))
		f.expectAllowed(alice)
		expectEqual(f, "Rule", f.expectRefused(alice, limiter.OverLimit, 3600).Rule, "r1h")
	})
}

func TestRetryAfter_CostAboveCapacity(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 3, "1m"))
		f.expectRefused(newCostRequest(4), limiter.NeverFits, 0)
		f.expectRefused(newCostRequest(math.MaxInt64), limiter.NeverFits, 0)
		f.expectAllowed(newCostRequest(3))
	})
}

func TestRetryAfter_LogUnderSustainedRefusals(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.SlidingLog, 10, "1m"))
		f.expectAllowed(alice)
		time.Sleep(50 * time.Second)
		f.expectAllowed(newCostRequest(9))
		f.expectAdmitted(0, 100, newCostRequest(5))
		f.expectRefused(newCostRequest(5), limiter.OverLimit, 60)
	})
}

func TestRetryAfter_LongLogAndLargeCost(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.SlidingLog, 100, "1h"))
		for range 100 {
			f.expectAllowed(alice)
			time.Sleep(time.Second)
		}
		f.expectRefused(newCostRequest(70), limiter.OverLimit, 3600-100+69)
	})
}
