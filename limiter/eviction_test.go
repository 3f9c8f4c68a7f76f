package limiter_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestSweep_KeepsIdleUsage(t *testing.T) {
	for _, b := range []backend{inProcess, strict} {
		b.run(t, limiter.Config{}, func(f *fixture) {
			f.setRules(newKeyRule(rule.TokenBucket, 10, "1d"))
			f.expectAdmitted(10, 10, alice)
			time.Sleep(time.Hour)
			f.expectRefused(alice, limiter.OverLimit, 8640-3600)
		})
	}
}

func TestEviction_KeepsExhaustedCounters(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		inProcess.run(t, limiter.Config{MaxKeys: 500}, func(f *fixture) {
			f.setRules(newKeyRule(algorithm, 5, "1h"))
			f.expectAdmitted(5, 6, alice)
			for i := range 20_000 {
				expectEqual(f, "Degraded", f.expectAllowed(newNumberedRequest(i)).Degraded, false)
			}
			f.expectAdmitted(0, 1, alice)
			f.expectAdmitted(5, 6, limiter.Request{Key: "new key"})
			expectEqual(f, "Status.Keys", f.nextWorker().Status().Keys, 500)
		})
	}
}

func TestEviction_FullTableAppliesFailureMode(t *testing.T) {
	inProcess.run(t, limiter.Config{MaxKeys: 100}, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 1, "1m")
		f.setRules(r)
		for i := range 100 {
			f.expectAllowed(newNumberedRequest(i))
		}
		expectEqual(f, "Degraded", f.expectAllowed(alice).Degraded, true)
		expectEqual(f, "Status.Degraded", f.nextWorker().Status().Degraded, true)
		r.OnFailure = rule.FailClosed
		f.setRules(r)
		f.expectRefused(alice, limiter.StoreUnavailable, 1)
		time.Sleep(75 * time.Second)
		expectEqual(f, "Status after refill", f.nextWorker().Status(), limiter.Status{DegradedDecisions: 2, Workers: 1, MaxKeys: 100})
	})
}
