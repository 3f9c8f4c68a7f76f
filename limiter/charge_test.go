package limiter_test

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func chargeCost(f *fixture, cost int64) {
	f.Helper()
	if err := f.nextWorker().Charge(background, []limiter.Request{newCostRequest(cost)}); err != nil {
		f.Fatal(err)
	}
}

func TestCharge_SpendsPastLimit(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 10, "1m"))
		chargeCost(f, 3)
		f.expectAllowed(newCostRequest(6))
		chargeCost(f, 3)
		f.expectAdmitted(0, 6, alice)
	})
}

func TestCharge_NextFixedWindowStartsFull(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 10, "1m"))
		for range 6 {
			chargeCost(f, 500)
		}
		f.expectRefused(alice, limiter.OverLimit, 60)
		time.Sleep(time.Minute)
		f.expectAdmitted(10, 12, alice)
	})
}

func TestCharge_BucketDebtIsAtMostOneCapacity(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.TokenBucket, 10, "10s"))
		chargeCost(f, 500)
		chargeCost(f, 500)
		f.expectRefused(alice, limiter.OverLimit, 11)
	})
}
