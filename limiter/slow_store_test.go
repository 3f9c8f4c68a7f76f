package limiter_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestCheck_QueuedStrictChecksStayExact(t *testing.T) {
	for _, algorithm := range append(rateAlgorithms, rule.Concurrency) {
		t.Run(string(algorithm), func(t *testing.T) {
			strict.run(t, limiter.Config{}, func(f *fixture) {
				f.setRules(newKeyRule(algorithm, 9000, "100d"))
				f.store.delay.Store(int64(20 * time.Millisecond))
				var admitted atomic.Int64
				var group sync.WaitGroup
				for range 12_000 {
					l := f.nextWorker()
					group.Go(func() {
						if d, _ := l.Check(background, alice); d.Allowed {
							admitted.Add(1)
						}
					})
				}
				group.Wait()
				expectEqual(f, "admitted", admitted.Load(), 9000)
			})
		})
	}
}

func TestCheck_SlowStoreKeepsLimit(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			backend{workers: 1, consistency: rule.Strict}.run(t, limiter.Config{}, func(f *fixture) {
				f.setRules(newKeyRule(algorithm, 10, "1d"))
				f.store.delay.Store(int64(130 * time.Millisecond))
				start := time.Now()
				admitted := 0
				for range 50 {
					if f.check(alice).Allowed {
						admitted++
					}
				}
				if elapsed := time.Since(start); admitted < 5 || admitted > 10 || elapsed > 50*100*time.Millisecond {
					f.Errorf("admitted %d in %v, expected 5 to 10 in at most 5s", admitted, elapsed)
				}
			})
		})
	}
}

func TestCheck_LateReplyDoesNotDecideNextCheck(t *testing.T) {
	backend{workers: 1, consistency: rule.Strict}.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 10, "1d"))
		f.expectAllowed(newCostRequest(10))
		f.store.delay.Store(int64(20 * time.Millisecond))
		ctx, cancel := context.WithTimeout(background, 5*time.Millisecond)
		defer cancel()
		late, _ := f.workers[0].Check(ctx, alice)
		expectEqual(f, "Degraded of the check that timed out", late.Degraded, true)

		// The store's refusal of that check arrives while this one waits.
		next := f.expectAllowed(limiter.Request{Key: "bob"})
		expectEqual(f, "Degraded", next.Degraded, false)
		expectEqual(f, "Remaining", next.Remaining, 9)
	})
}

func TestCheck_CostAboveBudgetWaitsForSlowStore(t *testing.T) {
	backend{"", 10, rule.Auto, false}.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 100000, rule.Day))
		f.store.delay.Store(int64(8 * time.Millisecond))
		admitted := 0
		for range 100 {
			admitted += 10000 * f.countAdmitted(1, newCostRequest(10000))
			time.Sleep(time.Second)
		}
		if admitted > 110000 {
			f.Fatalf("admitted cost = %d, expected at most 110000", admitted)
		}
	})
}
