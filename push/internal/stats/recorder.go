// Package stats counts and samples a limiter's decisions. A [Recorder] runs on the check path, where it takes
// one striped lock and does not allocate in steady state. A [Collector] drains it in the background.
package stats

import (
	"hash/maphash"
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// maxStripes bounds the memory of sample buffers, up to 4 MiB per stripe, on machines with many cores.
const maxStripes = 64

// Recorder accumulates decisions, corrections and latencies. It is safe for concurrent use.
type Recorder struct {
	totalsOnly bool
	stripes    []stripe // the length is a power of two
	quotas     quotaTracker
	refusals   refusalTable
	redactor   atomic.Pointer[protocol.Redactor]

	latencies  [protocol.LatencyBuckets]atomic.Int64
	latencySum atomic.Int64
}

// NewRecorder returns an empty recorder. With totalsOnly it keeps only [Totals], and needs no [Collector].
func NewRecorder(totalsOnly bool) *Recorder {
	// Two stripes per processor, rounded up to a power of two, make contention rare.
	stripeCount := min(2<<bits.Len(uint(runtime.GOMAXPROCS(0)-1)), maxStripes)
	r := &Recorder{totalsOnly: totalsOnly, stripes: make([]stripe, stripeCount)}
	for i := range r.stripes {
		s := &r.stripes[i]
		s.counters = map[*rule.Rule]*ruleCounters{}
		s.usage = &usageTable{}
		s.samples = &sampleBuffer{}
		s.attempts = &attemptBuffer{}
	}
	return r
}

// SetRules tells the recorder which custom attributes samples may carry. Until the first call they carry none.
func (r *Recorder) SetRules(set *rule.Set) { r.redactor.Store(protocol.NewRedactor(set)) }

// RecordDecision counts a decision. It allocates only for a new rule, for more subjects than before, or for a
// subject's first refusal in a minute.
func (r *Recorder) RecordDecision(event *limiter.Event) {
	decision := event.Decision
	priority := protocol.PriorityBits(decision.Priority)
	outcome := protocol.ClassAllowed
	if !decision.Allowed {
		outcome = protocol.OutcomeBits(protocol.Outcome(decision.Reason))
	}
	s := &r.stripes[event.Stripe&uint32(len(r.stripes)-1)]
	s.mu.Lock()
	s.eventCount++
	s.totals[(protocol.ScopeBits(decision.Scope)|priority|outcome)%protocol.ClassCount]++
	if decision.Degraded {
		s.degradedCount++
	}
	if !r.totalsOnly {
		s.recordRulesLocked(event, priority, outcome, &r.quotas)
	}
	s.mu.Unlock()
	if !decision.Allowed && !r.totalsOnly {
		r.refusals.record(event, r.redactor.Load())
	}
}

// RecordCorrection adds a settlement or a refund to the tenant's usage, and a higher cost to the counter's demand.
func (r *Recorder) RecordCorrection(correction *limiter.Correction) {
	if r.totalsOnly {
		return
	}
	r.quotas.recordCorrection(correction)
	hash := hashTenant(correction.Tenant) ^ maphash.String(ruleSeed, correction.Rule)
	s := &r.stripes[hash&uint64(len(r.stripes)-1)]
	s.mu.Lock()
	defer s.mu.Unlock()
	if charged := correction.Outcome.Rule; charged != nil && charged.Unit != "" {
		s.unitUsage.addCharge(correction.Tenant, &correction.Outcome, correction.Change)
	} else {
		s.usage.addCost(hash, correction.Tenant, correction.Rule, correction.Change)
	}
	if correction.Change > 0 && correction.Outcome.Rule != nil {
		s.attempts.add(&correction.Outcome, correction.Change, 0)
	}
}

// RecordLatency adds the duration of one decision to the histogram.
func (r *Recorder) RecordLatency(duration time.Duration) {
	r.latencies[protocol.LatencyBucket(duration)].Add(1)
	r.latencySum.Add(int64(duration))
}

// TakeQuotaReadings removes and returns up to [protocol.MaxQuotaReadings] unsent readings.
func (r *Recorder) TakeQuotaReadings(now time.Time) []protocol.Sample {
	readings := r.quotas.takeReadings(now)
	r.redactSamples(readings)
	return readings
}

// RepeatQuotaReadings makes the next check of every quota counter produce a reading.
func (r *Recorder) RepeatQuotaReadings() { r.quotas.repeatReadings() }

// redactSamples must be applied to every sample that leaves the package.
func (r *Recorder) redactSamples(samples []protocol.Sample) {
	redactor := r.redactor.Load()
	for i := range samples {
		redactor.RedactSample(&samples[i])
	}
}

// Totals holds the cumulative counts of a [Recorder].
type Totals struct {
	// Decisions is indexed by [protocol.Class].
	Decisions  [protocol.ClassCount]int64
	Degraded   int64
	Latencies  protocol.LatencyHistogram
	LatencySum time.Duration
}

// ReadTotals includes every decision recorded before the call.
func (r *Recorder) ReadTotals() *Totals {
	totals := &Totals{LatencySum: time.Duration(r.latencySum.Load())}
	for i := range r.stripes {
		s := &r.stripes[i]
		s.mu.Lock()
		for class, count := range &s.totals {
			totals.Decisions[class] += count
		}
		totals.Degraded += s.degradedCount
		s.mu.Unlock()
	}
	for bucket := range r.latencies {
		totals.Latencies[bucket] = r.latencies[bucket].Load()
	}
	return totals
}
