package redisstore

import (
	"bytes"
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

// backend is where a virtualFleet counts: in one process if store is nil, and otherwise in real Redis.
type backend struct {
	name        string
	workerCount int
	consistency rule.Consistency
	store       *Store
	// calls runs functions outside the synctest bubble, where socket deadlines use the real clock. Virtual time
	// stands still while a goroutine waits on one of these channels, so a round trip takes no time.
	calls   chan func() error
	results chan error
}

// forEachBackend runs test in process, and on real Redis with three strict and three auto workers.
func forEachBackend(t *testing.T, test func(*testing.T, *backend)) {
	store := openOnTestClock(t, testenv.StartRedis(t).URL)
	calls, results := make(chan func() error), make(chan error)
	defer close(calls)
	go func() {
		for call := range calls {
			results <- call()
		}
	}()
	for _, b := range []*backend{
		{name: "in_process", workerCount: 1},
		{"redis_strict", 3, rule.Strict, store, calls, results},
		{"redis_auto", 3, rule.Auto, store, calls, results},
	} {
		t.Run(b.name, func(t *testing.T) { test(t, b) })
	}
}

func (b *backend) runOutsideBubble(call func() error) error {
	b.calls <- call
	return <-b.results
}

// virtualFleet is a set of workers on virtual time, which the script in Redis follows. Checks and settlements go to
// the workers in round-robin order.
type virtualFleet struct {
	*testing.T
	backend   *backend
	workers   []*limiter.Limiter
	rules     rule.Set
	wallShift atomic.Int64
	callCount int
}

// run calls test with a new fleet on an empty store. The date is startDate, in RFC 3339.
func (b *backend) run(t *testing.T, startDate string, test func(*virtualFleet)) {
	start, err := time.Parse(time.RFC3339, startDate)
	testenv.RequireNoError(t, err)
	if b.store != nil {
		testenv.RequireNoError(t, b.store.client.FlushAll(t.Context()).Err())
	}
	synctest.Test(t, func(t *testing.T) {
		f := &virtualFleet{T: t, backend: b, rules: rule.Set{Secret: rule.SecretFrom("test")}}
		f.wallShift.Store(int64(time.Until(start) - membershipDelay))
		defer func() {
			for _, worker := range f.workers {
				testenv.RequireNoError(t, worker.Close(context.Background()))
			}
		}()
		for range b.workerCount {
			f.workers = append(f.workers, f.newWorker())
		}
		time.Sleep(membershipDelay)
		test(f)
	})
}

// membershipDelay covers two heartbeats, after which every worker knows the size of the fleet.
const membershipDelay = time.Second

func (f *virtualFleet) now() time.Time { return time.Now().Add(time.Duration(f.wallShift.Load())) }

func (f *virtualFleet) ShardOf(uint16) int  { return 0 }
func (f *virtualFleet) IsPartitioned() bool { return false }

func (f *virtualFleet) Exchange(_ context.Context, batch *storeproto.Batch) error {
	now, store := f.now().UnixMicro(), f.backend.store
	return f.backend.runOutsideBubble(func() error {
		if err := store.client.Set(context.Background(), "clock", now, 0).Err(); err != nil {
			return err
		}
		return store.Exchange(context.Background(), batch)
	})
}

func (f *virtualFleet) newWorker() *limiter.Limiter {
	config := limiter.Config{Secret: f.rules.Secret, MaxKeys: 1024, WallClock: f.now, Logger: slog.New(slog.DiscardHandler)}
	if f.backend.store != nil {
		config.Store = f
	}
	return limiter.New(config)
}

func (f *virtualFleet) nextWorker() *limiter.Limiter {
	f.callCount++
	return f.workers[f.callCount%len(f.workers)]
}

func (f *virtualFleet) setRule(r rule.Rule) {
	f.Helper()
	r.Consistency = f.backend.consistency
	if r.Subcounters > 0 || r.Algorithm == rule.Concurrency {
		r.Consistency = rule.Strict
	}
	f.rules.Rules = []rule.Rule{r}
	f.rules.Revision++
	for _, worker := range f.workers {
		testenv.RequireNoError(f.T, worker.Apply(f.rules))
	}
	synctest.Wait()
}

// restartWorker stops the worker at index and starts another from its saved counters.
func (f *virtualFleet) restartWorker(index int) {
	f.Helper()
	var saved bytes.Buffer
	testenv.RequireNoError(f.T, f.workers[index].Close(context.Background()))
	testenv.RequireNoError(f.T, f.workers[index].SaveCounters(&saved))
	f.workers[index] = f.newWorker()
	testenv.RequireNoError(f.T, f.workers[index].LoadCounters(&saved))
	testenv.RequireNoError(f.T, f.workers[index].Apply(f.rules))
	synctest.Wait()
}

func (f *virtualFleet) check(request limiter.Request) limiter.Decision {
	f.Helper()
	request.WantTicket = true
	decision, err := f.nextWorker().Check(context.Background(), request)
	testenv.RequireNoError(f.T, err)
	if decision.Degraded {
		f.Fatalf("decision = %+v, expected one that is not degraded", decision)
	}
	synctest.Wait()
	return decision
}

func (f *virtualFleet) settle(settlement limiter.Settlement) {
	f.Helper()
	_, err := f.nextWorker().Settle(context.Background(), settlement)
	testenv.RequireNoError(f.T, err)
}

func (f *virtualFleet) countAdmitted(checkCount int, request limiter.Request) (admitted int) {
	f.Helper()
	for range checkCount {
		if f.check(request).Allowed {
			admitted++
		}
	}
	return admitted
}

func (f *virtualFleet) expectAdmitted(expected, checkCount int, request limiter.Request) {
	f.Helper()
	if admitted := f.countAdmitted(checkCount, request); admitted != expected {
		f.Fatalf("admitted %d of %d checks with tier %q, expected %d", admitted, checkCount, request.Tier, expected)
	}
}

// getRemaining returns the balance in the store, without the usage that other workers have yet to report.
func (f *virtualFleet) getRemaining(request limiter.Request) int64 {
	f.Helper()
	explanation, err := f.nextWorker().Explain(context.Background(), request)
	testenv.RequireNoError(f.T, err)
	return explanation.Rules[0].Remaining
}

func (f *virtualFleet) expectRemaining(expected int64, request limiter.Request) {
	f.Helper()
	if remaining := f.getRemaining(request); remaining != expected {
		f.Fatalf("Remaining = %d with tier %q, expected %d", remaining, request.Tier, expected)
	}
}
