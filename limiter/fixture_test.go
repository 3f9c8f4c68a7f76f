package limiter_test

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/memstore"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

var (
	secret         = rule.SecretFrom("tests")
	rateAlgorithms = []rule.Algorithm{rule.TokenBucket, rule.GCRA, rule.FixedWindow, rule.SlidingWindow, rule.SlidingLog}
	background     = context.Background()
	alice          = limiter.Request{Key: "alice"}
)

// fakeStore wraps the reference implementation of the Redis script, so that tests run on virtual time.
type fakeStore struct {
	mu            sync.Mutex
	store         memstore.Store
	now           func() time.Time
	isDown        atomic.Bool
	delay         atomic.Int64
	isPartitioned bool
}

func (s *fakeStore) ShardOf(uint16) int  { return 0 }
func (s *fakeStore) IsPartitioned() bool { return s.isPartitioned }

func (s *fakeStore) Exchange(ctx context.Context, b *storeproto.Batch) error {
	if s.isDown.Load() {
		<-ctx.Done()
		return ctx.Err()
	}
	time.Sleep(time.Duration(s.delay.Load()))
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.store.Apply(b, algorithm.Micros(s.now().UnixMicro()))
}

// fixture is a set of workers on virtual time. Its methods use the workers in round-robin order.
type fixture struct {
	*testing.T
	workers     []*limiter.Limiter
	store       *fakeStore
	consistency rule.Consistency
	wallShift   atomic.Int64
	callCount   int
}

type backend struct {
	name          string
	workers       int
	consistency   rule.Consistency
	isPartitioned bool
}

var (
	inProcess        = backend{name: "in process"}
	strict           = backend{"strict", 3, rule.Strict, false}
	auto             = backend{"auto", 6, rule.Auto, false}
	autoThreeWorkers = backend{"auto", 3, rule.Auto, false}
	cluster          = backend{"cluster", 3, rule.Strict, true}
)

// forEachBackend runs test in process and on fleets. All of them are exact while limits are small.
func forEachBackend(t *testing.T, test func(*fixture)) {
	for _, b := range []backend{inProcess, strict, auto, cluster} {
		t.Run(b.name, func(t *testing.T) { b.run(t, limiter.Config{}, test) })
	}
}

func forEachRateAlgorithm(t *testing.T, test func(*fixture, rule.Algorithm)) {
	for _, algorithm := range rateAlgorithms {
		t.Run(string(algorithm), func(t *testing.T) { forEachBackend(t, func(f *fixture) { test(f, algorithm) }) })
	}
}

func (b backend) run(t *testing.T, config limiter.Config, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, consistency: b.consistency}
		config.Secret = secret
		config.Logger = slog.New(slog.DiscardHandler)
		config.WallClock = f.now
		if config.MaxKeys == 0 {
			config.MaxKeys = 4096
		}
		if b.workers > 0 {
			f.store = &fakeStore{now: f.now, isPartitioned: b.isPartitioned}
			config.Store = f.store
		}
		for range max(b.workers, 1) {
			l := limiter.New(config)
			defer func() { _ = l.Close(background) }()
			f.workers = append(f.workers, l)
		}
		f.setDate("2027-01-04T00:00:00Z")
		test(f)
	})
}

func (f *fixture) now() time.Time { return time.Now().Add(time.Duration(f.wallShift.Load())) }

// setDate steps the wall clock, and waits until the workers follow it.
func (f *fixture) setDate(date string) {
	at, err := time.Parse(time.RFC3339, date)
	if err != nil {
		f.Fatal(err)
	}
	const followDelay = 5 * time.Second
	f.wallShift.Store(int64(time.Until(at) - followDelay))
	time.Sleep(followDelay)
}

func (f *fixture) nextWorker() *limiter.Limiter {
	f.callCount++
	return f.workers[f.callCount%len(f.workers)]
}

func (f *fixture) setRules(rules ...rule.Rule) {
	f.Helper()
	f.applyGenerations(nil, rules...)
}

func (f *fixture) applyGenerations(generations map[string]int64, rules ...rule.Rule) {
	f.Helper()
	set := rule.Set{Secret: secret, Generations: generations}
	for _, r := range rules {
		if r.Consistency == "" {
			r.Consistency = f.consistency
		}
		set.Rules = append(set.Rules, r)
	}
	for _, l := range f.workers {
		if err := l.Apply(set); err != nil {
			f.Fatal(err)
		}
	}
}

func (f *fixture) check(r limiter.Request) limiter.Decision {
	f.Helper()
	d, err := f.nextWorker().Check(background, r)
	if err != nil {
		f.Fatal(err)
	}
	return d
}

func (f *fixture) expectAllowed(r limiter.Request) limiter.Decision {
	f.Helper()
	d := f.check(r)
	if !d.Allowed {
		f.Fatalf("decision = %+v, expected an admission", d)
	}
	return d
}

func (f *fixture) expectRefused(r limiter.Request, reason limiter.Reason, retryAfter int64) limiter.Decision {
	f.Helper()
	d := f.check(r)
	if d.Allowed || d.Reason != reason || d.RetryAfterSeconds() != retryAfter || d.Reset != d.RetryAfter {
		f.Fatalf("decision = %+v, expected a refusal with reason %s and a wait of %d s", d, reason, retryAfter)
	}
	return d
}

func (f *fixture) expectAdmitted(expected, checkCount int, r limiter.Request) {
	f.Helper()
	if actual := f.countAdmitted(checkCount, r); actual != expected {
		f.Fatalf("admitted %d of %d checks, expected %d", actual, checkCount, expected)
	}
}

func (f *fixture) settle(settlement limiter.Settlement) bool {
	f.Helper()
	counted, err := f.nextWorker().Settle(background, settlement)
	if err != nil {
		f.Fatal(err)
	}
	return counted
}

func expectEqual[T comparable](f *fixture, name string, actual, expected T) {
	f.Helper()
	if actual != expected {
		f.Fatalf("%s = %v, expected %v", name, actual, expected)
	}
}

// newKeyRule returns a rule whose whole limit fits at once, under any algorithm.
func newKeyRule(algorithm rule.Algorithm, limit int64, window rule.Window) rule.Rule {
	r := rule.Rule{ID: "r" + string(window), Scope: rule.ScopeKey, Algorithm: algorithm, Limit: limit, Window: window}
	if algorithm == rule.GCRA {
		r.Burst = limit
	}
	return r
}

func newCostRequest(cost int64) limiter.Request { return limiter.Request{Key: "alice", Cost: cost} }

func (f *fixture) countAdmitted(checkCount int, r limiter.Request) (admitted int) {
	f.Helper()
	for range checkCount {
		if f.check(r).Allowed {
			admitted++
		}
	}
	return admitted
}

func newNumberedRequest(i int) limiter.Request { return limiter.Request{Key: "key-" + strconv.Itoa(i)} }

func newHourlyRule(id string, scope rule.Scope, limit int64) rule.Rule {
	return rule.Rule{ID: id, Scope: scope, Limit: limit, Window: "1h", Algorithm: rule.FixedWindow}
}

// countingObserver counts decisions and sums charges by rule.
type countingObserver struct {
	mu                       sync.Mutex
	decisions, shadowRefused int
	charged                  map[string]int64
}

func (o *countingObserver) Decided(e *limiter.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.decisions++
	for _, outcome := range e.Rules {
		o.charged[outcome.Rule.ID] += outcome.Charged
		if outcome.Refusal != "" && outcome.Rule.Action == rule.Shadow {
			o.shadowRefused++
		}
	}
}

func (o *countingObserver) Corrected(c limiter.Correction) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.charged[c.Rule] += c.Change
}

func newTicketRequest(cost int64) limiter.Request {
	return limiter.Request{Key: "alice", Cost: cost, RequestID: "id"}
}

// checkConcurrently makes checkCount concurrent checks, and returns the admissions.
func (f *fixture) checkConcurrently(checkCount int, r limiter.Request) (admitted []limiter.Decision) {
	var mu sync.Mutex
	var group sync.WaitGroup
	for range checkCount {
		l := f.nextWorker()
		group.Go(func() {
			if d, _ := l.Check(background, r); d.Allowed {
				mu.Lock()
				defer mu.Unlock()
				admitted = append(admitted, d)
			}
		})
	}
	group.Wait()
	return admitted
}
