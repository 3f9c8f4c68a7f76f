package stats

import (
	"slices"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const (
	// attemptCacheSlots take 20 KiB, which stays in a level 1 cache.
	attemptCacheSlots = 512
	// maxEvictedAttempts bounds a stripe's buffer at 10 MiB. Beyond it, the second's further attempts are not measured.
	maxEvictedAttempts = 1 << 18
	// prefetchBatchSize is several times the cache misses that a core can have outstanding.
	prefetchBatchSize = 64
	// maxNamesPerSecond bounds the cost of naming subjects. Samples favor busy subjects, so those are named first.
	maxNamesPerSecond = 256
)

// attempt sums the checks of one counter.
type attempt struct {
	rule           *rule.Rule
	counter        uint64
	cost, requests int64
	hasOwnLimit    bool
}

// attemptBuffer sums attempts in a direct-mapped cache and appends what it evicts, so that a check never probes a
// large table.
type attemptBuffer struct {
	cache   [attemptCacheSlots]attempt
	evicted []attempt
}

func (b *attemptBuffer) add(result *limiter.Outcome, cost, requests int64) {
	slot := &b.cache[result.Counter%attemptCacheSlots]
	if slot.counter != result.Counter || slot.rule != result.Rule {
		if slot.rule != nil && len(b.evicted) < maxEvictedAttempts {
			b.evicted = append(b.evicted, *slot)
		}
		*slot = attempt{rule: result.Rule, counter: result.Counter}
	}
	slot.cost = protocol.AddCost(slot.cost, cost)
	slot.requests += requests
	if requests > 0 {
		slot.hasOwnLimit = result.Limit != result.Rule.Limit
	}
}

// drain moves the attempts to tracker, under the Unix time second.
func (b *attemptBuffer) drain(tracker *demand.Tracker, second int64) {
	for _, attempts := range [][]attempt{b.evicted, b.cache[:]} {
		for batch := range slices.Chunk(attempts, prefetchBatchSize) {
			tracker.Job.Yield()
			addAttempts(tracker, batch, second)
		}
		clear(attempts)
	}
	b.evicted = b.evicted[:0]
}

func addAttempts(tracker *demand.Tracker, batch []attempt, second int64) {
	for i := range batch {
		if a := &batch[i]; a.rule != nil {
			tracker.Prefetch(a.rule, a.counter)
		}
	}
	for i := range batch {
		if a := &batch[i]; a.rule != nil {
			tracker.Add(a.rule, second, demand.Entry{Counter: a.counter, Cost: a.cost, Requests: a.requests, HasOwnLimit: a.hasOwnLimit})
		}
	}
}

// nameSubjects gives the tracker's counters the subjects of the second's samples.
func (c *Collector) nameSubjects() {
	nameCount := 0
	*c.tracker.Job = timeslice.Start()
	for _, buffer := range c.spareBuffers {
		for i := 0; i < len(buffer.entries) && nameCount < maxNamesPerSecond; i++ {
			c.tracker.Job.Step()
			entry := &buffer.entries[i]
			if !c.tracker.NeedsName(entry.sample.Rule, entry.sample.Counter) {
				continue
			}
			c.tracker.Job.Yield()
			sample := entry.cloneSample()
			c.recorder.redactor.Load().RedactSample(&sample)
			key := ""
			if slices.Contains(entry.per, rule.AttrKey) {
				key = sample.Request.KeyFingerprint
			}
			c.tracker.SetName(sample.Rule, sample.Counter, protocol.StorableName(sample.Subject), key)
			nameCount++
		}
	}
}

// CollectDemand returns the demand that is due, or all of it if flushAll is set. Call it after each CollectTraffic.
func (c *Collector) CollectDemand(flushAll bool) []demand.Delta {
	*c.tracker.Job = timeslice.Start()
	return c.tracker.TakeDeltas(c.countsSecond, flushAll)
}
