package stats

import (
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
)

const (
	// quotaShardCount keeps lock contention between counters negligible on up to 64 cores.
	quotaShardCount = 64
	// maxPendingReadings bounds one shard's unsent readings, at about 1 KiB each and 64 MiB per worker. A counter
	// that exceeds the bound is reported at a later check.
	maxPendingReadings = 1024
	// quotaRepeatInterval is how often an unchanged reading of an active counter is repeated, in case one was lost.
	quotaRepeatInterval = time.Minute
	// maxReadingBytes bounds a reading's text, so that MaxQuotaReadings of them fit in a message after JSON escaping.
	maxReadingBytes = 4 << 10
)

// quotaLevel is what must change for a counter to be reported again.
type quotaLevel struct {
	limit       int64
	usedPercent int
	hasRequest  bool
}

// quotaShard holds the readings of the counters whose id maps to it.
type quotaShard struct {
	mu        sync.Mutex
	levels    map[uint64]quotaLevel
	pending   map[uint64]protocol.Sample
	scratch   sampleBuffer
	clearedAt time.Time
}

// quotaTracker reports every quota counter that is at least half used, each time its usage changes by a whole
// percent. Unlike sampled decisions, readings omit no tenant. The zero value is ready for concurrent use.
type quotaTracker struct {
	shards [quotaShardCount]quotaShard
}

// recordDecision records the balance that a decision left on a quota rule.
func (t *quotaTracker) recordDecision(event *limiter.Event, outcome *limiter.Outcome) {
	// Other refusals report a balance of zero whatever has been used.
	hasBalance := outcome.Refusal == "" || outcome.Refusal == limiter.OverLimit
	if !hasBalance || !protocol.IsNearQuota(outcome.Limit, outcome.Remaining) {
		return
	}
	shard := &t.shards[outcome.Counter%quotaShardCount]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if !shard.updateLevelLocked(outcome, true) {
		return
	}
	reading := newQuotaReading(event.Subject.Tenant, outcome)
	shard.scratch.add(event, outcome, protocol.Sample{Outcome: protocol.Allowed, Quota: true})
	if entries := shard.scratch.entries; len(entries) > 0 && entries[0].byteCount <= maxReadingBytes {
		reading = entries[0].cloneSample()
	}
	shard.scratch.reset()
	shard.pending[outcome.Counter] = reading
}

// recordCorrection records the balance that a settlement or refund left. A refund is reported if the counter
// was half used before it, because it can end an alert.
func (t *quotaTracker) recordCorrection(correction *limiter.Correction) {
	outcome := &correction.Outcome
	lowestBalance := outcome.Remaining + min(correction.Change, 0)
	if outcome.Rule == nil || !protocol.IsNearQuota(outcome.Limit, lowestBalance) || !protocol.IsQuota(outcome.Rule) {
		return
	}
	shard := &t.shards[outcome.Counter%quotaShardCount]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if !shard.updateLevelLocked(outcome, false) {
		return
	}
	reading := newQuotaReading(correction.Tenant, outcome)
	if unsent, exists := shard.pending[outcome.Counter]; exists {
		reading.Request = unsent.Request
		reading.Subject = unsent.Subject
	}
	shard.pending[outcome.Counter] = reading
}

// newQuotaReading returns a reading whose request has only the tenant, and whose Subject is empty.
func newQuotaReading(tenant string, outcome *limiter.Outcome) protocol.Sample {
	return protocol.Sample{
		At: time.Now(), Rule: outcome.Rule.ID, Counter: outcome.Counter, Limit: outcome.Limit, Remaining: outcome.Remaining,
		Request: limiter.Request{Tenant: strings.Clone(protocol.StorableName(tenant))}, Quota: true,
	}
}

// updateLevelLocked reports whether the counter needs a new reading and there is capacity for one.
func (s *quotaShard) updateLevelLocked(outcome *limiter.Outcome, hasRequest bool) bool {
	if outcome.Limit <= 0 {
		return false
	}
	previous := s.levels[outcome.Counter]
	level := quotaLevel{
		limit:       outcome.Limit,
		usedPercent: int(100 * float64(outcome.Limit-outcome.Remaining) / float64(outcome.Limit)),
		hasRequest:  hasRequest || previous.hasRequest,
	}
	if level == previous {
		return false
	}
	if _, isPending := s.pending[outcome.Counter]; !isPending && len(s.pending) >= maxPendingReadings {
		return false
	}
	if s.levels == nil {
		s.levels = map[uint64]quotaLevel{}
	}
	if s.pending == nil {
		s.pending = map[uint64]protocol.Sample{}
	}
	s.levels[outcome.Counter] = level
	return true
}

// takeReadings removes and returns up to MaxQuotaReadings unsent readings.
func (t *quotaTracker) takeReadings(now time.Time) (readings []protocol.Sample) {
	for i := range t.shards {
		shard := &t.shards[i]
		shard.mu.Lock()
		if now.Sub(shard.clearedAt) > quotaRepeatInterval {
			shard.levels = nil
			shard.clearedAt = now
		}
		maps.DeleteFunc(shard.pending, func(_ uint64, reading protocol.Sample) bool {
			if len(readings) == protocol.MaxQuotaReadings {
				return false
			}
			readings = append(readings, reading)
			return true
		})
		shard.mu.Unlock()
	}
	return readings
}

// repeatReadings makes the next check of every counter produce a reading.
func (t *quotaTracker) repeatReadings() {
	for i := range t.shards {
		shard := &t.shards[i]
		shard.mu.Lock()
		shard.levels = nil
		shard.mu.Unlock()
	}
}
