package redisstore

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// Store timeouts. longTimeout keeps a busy machine from looking like an outage. shortTimeout is for tests that
// wait for it to pass.
const (
	longTimeout  = 20 * time.Second
	shortTimeout = 500 * time.Millisecond
)

func openStore(t *testing.T, url string) *Store {
	t.Helper()
	store, err := Open(url)
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func startWorker(t *testing.T, store *Store, timeout time.Duration, rules string) *limiter.Limiter {
	t.Helper()
	parsed, err := rulefile.Parse("rules.yaml", []byte("rules:"+rules))
	testenv.RequireNoError(t, err)
	l := limiter.New(limiter.Config{
		Store: store, Secret: rule.SecretFrom("the secret of a test"), StoreTimeout: timeout, StrictTimeout: timeout,
		Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
	t.Cleanup(func() { _ = l.Close(t.Context()) }) // the context has ended by then, so this waits for nothing
	testenv.RequireNoError(t, l.SetRules(parsed...))
	return l
}

// fleet is a set of limiters that share a Redis.
type fleet struct {
	t         *testing.T
	workers   []*limiter.Limiter
	newWorker func() *limiter.Limiter
}

// newFleet returns once every worker knows the size of the fleet.
func newFleet(t *testing.T, url string, workers int, timeout time.Duration, rules string) *fleet {
	t.Helper()
	f := &fleet{t: t, newWorker: func() *limiter.Limiter { return startWorker(t, openStore(t, url), timeout, rules) }}
	for range workers {
		f.workers = append(f.workers, f.newWorker())
	}
	f.waitForEachStatus("every worker counts the whole fleet", func(s limiter.Status) bool { return !s.Degraded && s.Workers == workers })
	return f
}

func (f *fleet) waitForEachStatus(description string, condition func(limiter.Status) bool) {
	f.t.Helper()
	for _, worker := range f.workers {
		testenv.WaitUntil(f.t, description, func() bool { return condition(worker.Status()) })
	}
}

func (f *fleet) waitUntilDegraded() {
	f.t.Helper()
	f.waitForEachStatus("the breaker opens", func(s limiter.Status) bool { return strings.HasPrefix(s.Cause, "can't use Redis") })
}

// check uses the worker at index modulo their count.
func (f *fleet) check(index int, request limiter.Request) limiter.Decision {
	decision, err := f.workers[index%len(f.workers)].Check(context.Background(), request)
	if err != nil {
		f.t.Error(err)
	}
	return decision
}

// checkConcurrently makes checkCount concurrent checks, spread over the workers.
func (f *fleet) checkConcurrently(checkCount int, request limiter.Request) (admitted []limiter.Decision, degraded bool) {
	decisions := make([]limiter.Decision, checkCount)
	start := make(chan struct{})
	var group sync.WaitGroup
	for i := range decisions {
		group.Go(func() {
			<-start
			decisions[i] = f.check(i, request)
		})
	}
	close(start)
	group.Wait()
	degraded = slices.ContainsFunc(decisions, func(d limiter.Decision) bool { return d.Degraded })
	return slices.DeleteFunc(decisions, func(d limiter.Decision) bool { return !d.Allowed }), degraded
}

func (f *fleet) expectAdmitted(expected, checkCount int, request limiter.Request) []limiter.Decision {
	f.t.Helper()
	admitted, degraded := f.checkConcurrently(checkCount, request)
	if len(admitted) != expected || degraded {
		f.t.Fatalf("admitted %d of %d checks of %+v (degraded: %t), expected %d and none degraded", len(admitted), checkCount, request, degraded, expected)
	}
	return admitted
}

// fivePerDayRule is the rule that waitUntilLimitIsShared tests.
const fivePerDayRule = `
  - {id: five, scope: user, limit: 5, window: 1d}`

var lastUserID atomic.Int64

// waitUntilLimitIsShared waits until Redis decides the checks of 12 new users, enough to reach every shard, and
// expects each to be admitted exactly up to the limit.
func (f *fleet) waitUntilLimitIsShared() {
	f.t.Helper()
	for range 12 {
		testenv.WaitUntil(f.t, "no check is degraded", func() bool {
			admitted, degraded := f.checkConcurrently(12, limiter.Request{User: fmt.Sprint(lastUserID.Add(1))})
			if !degraded && len(admitted) != 5 {
				f.t.Fatalf("the fleet admitted %d, expected 5", len(admitted))
			}
			return !degraded
		})
	}
}

// readUsage returns the usage in Redis under the one rule that applies to request.
func readUsage(t *testing.T, reader *limiter.Limiter, request limiter.Request) (amount int64) {
	t.Helper()
	testenv.WaitUntil(t, "Redis gives a balance", func() bool {
		explanation, err := reader.Explain(t.Context(), request)
		testenv.RequireNoError(t, err)
		amount = explanation.Rules[0].Limit - explanation.Rules[0].Remaining
		return !explanation.Decision.Degraded
	})
	return amount
}
