package stats

import (
	"maps"
	"slices"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
)

// ConcurrencyReader turns a limiter's cumulative stats of slots and queues into readings. The zero value is ready.
type ConcurrencyReader struct {
	totals map[string]protocol.ConcurrencyReading
}

// Read returns what has happened since the last call, in the order of the rules' ids. It omits idle rules, whose limit
// may be out of date.
func (r *ConcurrencyReader) Read(l *limiter.Limiter) (readings []protocol.ConcurrencyReading) {
	totals := map[string]protocol.ConcurrencyReading{}
	for _, s := range l.ConcurrencyStats() {
		totals[s.Rule] = protocol.ConcurrencyReading{Limit: s.Limit, InFlight: s.InFlight, Succeeded: s.Succeeded, LatencySeconds: s.LatencySeconds}
	}
	for _, s := range l.QueueStats() {
		total := totals[s.Rule]
		total.AddCounts(&protocol.ConcurrencyReading{Waiting: s.Waiting, Dequeued: s.Finished, WaitSeconds: s.WaitSeconds})
		totals[s.Rule] = total
	}
	for _, id := range slices.Sorted(maps.Keys(totals)) {
		reading, previous := totals[id], r.totals[id]
		reading.Rule = id
		// The totals of a rule that was deleted and created again restart at 0.
		reading.Succeeded = max(reading.Succeeded-previous.Succeeded, 0)
		reading.LatencySeconds = max(reading.LatencySeconds-previous.LatencySeconds, 0)
		reading.Dequeued = max(reading.Dequeued-previous.Dequeued, 0)
		reading.WaitSeconds = max(reading.WaitSeconds-previous.WaitSeconds, 0)
		if !reading.IsIdle() && len(readings) < protocol.MaxConcurrencyReadings {
			readings = append(readings, reading)
		}
	}
	r.totals = totals
	return readings
}
