//go:build !race

// Under the race detector a sync.Pool drops items at random.

package limiter_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

func TestCheck_AllocatesNothing(t *testing.T) {
	expectNoAllocations := func(t *testing.T, next func()) {
		if allocations := testing.AllocsPerRun(1000, next); allocations > 0 {
			t.Errorf("allocations per check = %v, expected 0", allocations)
		}
	}
	for _, w := range workloads(100) {
		t.Run(w.name, func(t *testing.T) { expectNoAllocations(t, w.start(t, nil, 50)) })
		t.Run(w.name+" in a fleet", func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { expectNoAllocations(t, w.start(t, &fakeStore{now: time.Now}, 50)) })
		})
	}
}

// grantingStore grants every operation, and allocates nothing itself.
type grantingStore struct{ fakeStore }

func (*grantingStore) Exchange(_ context.Context, batch *storeproto.Batch) error {
	batch.Now = algorithm.Micros(time.Now().UnixMicro())
	for i := range batch.Operations {
		batch.Operations[i].Granted = true
	}
	for i := range batch.Counters {
		counter := &batch.Counters[i]
		counter.Now, counter.State, counter.StateLimit = batch.Now, algorithm.State{At: batch.Now}, counter.Limit
	}
	return nil
}

func TestCheckEach_RoundTripAllocatesOnlyPerBatch(t *testing.T) {
	const checkCount = 100
	synctest.Test(t, func(t *testing.T) {
		l := limiter.New(limiter.Config{Secret: secret, Store: &grantingStore{}})
		defer func() { _ = l.Close(background) }()
		r := newKeyRule(rule.TokenBucket, 10, "1d")
		r.Consistency = rule.Strict
		testenv.RequireNoError(t, l.SetRules(r))
		requests, decisions := make([]limiter.Request, checkCount), make([]limiter.Decision, checkCount)
		for i := range requests {
			requests[i] = newNumberedRequest(i)
		}
		allocations := testing.AllocsPerRun(100, func() { _ = l.CheckEach(background, requests, decisions) })
		if waits := l.Status().Waits; allocations >= checkCount/2 || waits < 100*checkCount {
			t.Errorf("%v allocations per batch and %d waits, expected under %d and at least %d", allocations, waits, checkCount/2, 100*checkCount)
		}
	})
}

func TestCheck_AlternatingLimitsAllocateNothing(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		r := newKeyRule(rule.TokenBucket, 10, "1d")
		r.Overrides = []rule.Override{{Match: rule.Match{"tier": {"pro"}}, Limit: 200}}
		f.setRules(r)
		pro := limiter.Request{Key: "alice", Tier: "pro"}
		allocations := testing.AllocsPerRun(1000, func() {
			_, _ = f.nextWorker().Check(background, pro)
			_, _ = f.nextWorker().Check(background, alice)
		})
		expectEqual(f, "allocations per pair of checks", allocations, 0)
	})
}
