package stats

import (
	"time"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
)

// evictionInterval is the number of collections between evictions of idle counters. An edited rule is a new
// pointer, so its old counters, and the old rule, stay in memory for up to twice this many seconds.
const evictionInterval = 60

// Collector drains a [Recorder]. Only one goroutine may use it.
type Collector struct {
	recorder *Recorder
	// The spare buffers are swapped with those of the stripes, so that they are read without a lock.
	spareBuffers   []*sampleBuffer
	spareUsage     *usageTable
	spareAttempts  []*attemptBuffer
	tracker        demand.Tracker
	previousTotals *Totals
	// countsSecond and usageSecond are the Unix times of the previous CollectTraffic and CollectUsage.
	countsSecond    int64
	usageSecond     int64
	collectionCount int
}

// Traffic is what was recorded between two calls of [Collector.CollectTraffic].
type Traffic struct {
	CheckCount int64
	Counts     []protocol.Count
	Samples    []protocol.Sample
	Refusals   []protocol.RefusalRow
}

// NewCollector returns a collector whose first interval starts at now.
func NewCollector(recorder *Recorder, now time.Time) *Collector {
	c := &Collector{
		recorder: recorder, spareUsage: &usageTable{}, previousTotals: &Totals{}, tracker: demand.Tracker{Job: new(timeslice.Start())},
		countsSecond: now.Unix(), usageSecond: now.Unix(),
	}
	for range recorder.stripes {
		c.spareBuffers = append(c.spareBuffers, &sampleBuffer{})
		c.spareAttempts = append(c.spareAttempts, &attemptBuffer{})
	}
	return c
}

// CollectTraffic returns the counts since the previous call, under the second of that call, and at most
// sampleLimit samples. Call it as each second ends.
func (c *Collector) CollectTraffic(now time.Time, sampleLimit int) Traffic {
	traffic := c.collectTotals()
	minute := time.Unix(c.countsSecond, 0).Truncate(time.Minute)
	traffic.Refusals = c.recorder.refusals.drain(minute.Unix(), !now.Truncate(time.Minute).Equal(minute))
	c.collectionCount++
	for i := range c.recorder.stripes {
		s := &c.recorder.stripes[i]
		s.mu.Lock()
		traffic.Counts = s.drainCountsLocked(traffic.Counts, c.countsSecond)
		if c.collectionCount%evictionInterval == 0 {
			s.evictIdleCountersLocked()
		}
		s.samples, c.spareBuffers[i] = c.spareBuffers[i], s.samples
		s.attempts, c.spareAttempts[i] = c.spareAttempts[i], s.attempts
		s.mu.Unlock()
	}
	*c.tracker.Job = timeslice.Start()
	for _, attempts := range c.spareAttempts {
		attempts.drain(&c.tracker, c.countsSecond)
	}
	c.nameSubjects()
	traffic.Samples = selectSamples(c.spareBuffers, sampleLimit)
	c.recorder.redactSamples(traffic.Samples)
	for _, buffer := range c.spareBuffers {
		buffer.reset()
	}
	c.countsSecond = now.Unix()
	return traffic
}

// collectTotals returns the growth of the recorder's totals, as the series that belong to no rule.
func (c *Collector) collectTotals() Traffic {
	var traffic Traffic
	totals := c.recorder.ReadTotals()
	for class, total := range &totals.Decisions {
		if count := total - c.previousTotals.Decisions[class]; count > 0 {
			traffic.Counts = append(traffic.Counts, protocol.Count{At: c.countsSecond, Series: protocol.AllDecisions, Class: protocol.Class(class), N: count})
			traffic.CheckCount += count
		}
	}
	for bucket, total := range &totals.Latencies {
		if count := total - c.previousTotals.Latencies[bucket]; count > 0 {
			traffic.Counts = append(traffic.Counts, protocol.Count{At: c.countsSecond, Series: protocol.LatencySeries, Class: protocol.Class(bucket), N: count})
		}
	}
	c.previousTotals = totals
	return traffic
}

// CollectUsage returns the usage since the previous call, under the hour of that call. A key may occur
// once for each stripe.
func (c *Collector) CollectUsage(now time.Time) []protocol.UsageRow {
	const secondsPerHour = 3600
	hour := c.usageSecond - c.usageSecond%secondsPerHour
	var rows []protocol.UsageRow
	for i := range c.recorder.stripes {
		s := &c.recorder.stripes[i]
		s.mu.Lock()
		hasUsage := len(s.usage.entries) > 0
		if hasUsage {
			s.usage, c.spareUsage = c.spareUsage, s.usage
		}
		unitUsage := s.unitUsage
		s.unitUsage = nil
		s.mu.Unlock()
		rows = unitUsage.appendRows(rows, hour)
		if hasUsage {
			rows = c.spareUsage.drain(rows, hour)
		}
	}
	c.usageSecond = now.Unix()
	return rows
}
