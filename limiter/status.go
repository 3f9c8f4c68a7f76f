package limiter

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/storesync"
)

// degradedHoldTime is how long Status reports a degraded decision. It spans several status reports, so that
// intermittent degradation reads as one episode.
const degradedHoldTime = 10 * algorithm.Second

// Status is a limiter's health.
type Status struct {
	// Degraded says that the store is unreachable, or that a decision of the last ten seconds was degraded.
	// Cause says why.
	Degraded bool   `json:"degraded"`
	Cause    string `json:"cause,omitempty"`
	// DegradedDecisions counts the decisions that were marked degraded.
	DegradedDecisions uint64 `json:"degraded_decisions"`
	// Warning describes a setting of the store that can lose counters.
	Warning string `json:"warning,omitempty"`
	// Workers is how many share the store, this one included.
	Workers int `json:"workers"`
	Keys    int `json:"keys"`
	MaxKeys int `json:"max_keys"`
	// Evictions counts the lightly used counters that were dropped for new ones.
	Evictions uint64 `json:"evictions"`
	// StoreCalls counts round trips, StoreKeys the counters in them, and Waits the checks that waited for one.
	StoreCalls  uint64 `json:"store_calls"`
	StoreKeys   uint64 `json:"store_keys"`
	StoreErrors uint64 `json:"store_errors"`
	Waits       uint64 `json:"waits"`
}

// Status reports the limiter's health.
func (l *Limiter) Status() Status {
	store := l.getStoreStats()
	status := Status{
		DegradedDecisions: l.degradation.decisionCount.Load(), Warning: store.Warning,
		Workers: max(l.counters.GetWorkerCount(), 1),
		Keys:    l.counters.CountKeys(), MaxKeys: l.config.MaxKeys, Evictions: l.counters.GetEvictionCount(),
		StoreCalls: store.BatchCount, StoreKeys: store.CounterCount, StoreErrors: store.ErrorCount, Waits: store.WaitCount,
	}
	cause := store.Outage
	if cause == nil {
		cause = l.findDegradationCause(store)
	}
	if cause != nil {
		status.Degraded = true
		status.Cause = cause.Error()
	}
	return status
}

func (l *Limiter) getStoreStats() storesync.Stats {
	if l.store == nil {
		return storesync.Stats{}
	}
	return l.store.GetStats()
}

// degradation tracks degraded decisions.
type degradation struct {
	decisionCount atomic.Uint64
	// lateReplyAt and noRulesAt are the times of the last decision with each cause.
	lateReplyAt, noRulesAt clock.Timestamp
	// isLogged belongs to the maintenance goroutine.
	isLogged bool
}

// recordDegradedDecision counts a decision, and records the causes that Status can't see otherwise.
func (e *evaluation) recordDegradedDecision() {
	d := &e.limiter.degradation
	d.decisionCount.Add(1)
	if !e.rules.IsLoaded {
		d.noRulesAt.Store(e.time.Mono)
	}
	for _, m := range e.primaries {
		if m.isDegraded && m.isLate {
			d.lateReplyAt.Store(e.time.Mono)
		}
	}
}

// findDegradationCause returns why recent decisions were degraded, other than by an outage, or nil.
func (l *Limiter) findDegradationCause(store storesync.Stats) error {
	since := l.clock.Read().Mono - degradedHoldTime
	lateReplyAt := l.degradation.lateReplyAt.Load()
	switch {
	case l.counters.GetFullAt() > since:
		return fmt.Errorf("counter table is full (max_keys=%d) and no counter is evictable: increase --max-keys", l.config.MaxKeys)
	case lateReplyAt > since && lateReplyAt > store.RecoveredAt && store.Outage == nil: // earlier ones began an outage
		return fmt.Errorf("replies from Redis miss the timeout or the caller's deadline (round trip %s)", store.RoundTrip.Round(100*time.Microsecond))
	case l.degradation.noRulesAt.Load() > since && !l.Ready():
		return errors.New("no rules are loaded, so every check is allowed")
	}
	return nil
}

// logDegradation logs the start and the end of an episode. The circuit breaker logs outages itself.
func (l *Limiter) logDegradation() {
	store := l.getStoreStats()
	if store.Outage != nil {
		return
	}
	cause := l.findDegradationCause(store)
	d := &l.degradation
	switch {
	case cause != nil && !d.isLogged:
		l.config.Logger.Warn("decisions are degraded", "cause", cause)
	case cause == nil && d.isLogged:
		l.config.Logger.Info("decisions are no longer degraded", "degraded_decisions", d.decisionCount.Load())
	}
	d.isLogged = cause != nil
}
