package eventlog

import (
	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/store"
)

// historyEntry is the body of a history entry. Only the compactor reads it.
type historyEntry struct {
	Refusals []protocol.RefusalRow `json:"refusals,omitempty"`
	Demand   []demand.Delta        `json:"demand,omitempty"`
}

// collectHistory returns the refusals and demand of the reports whose sequence number exceeds their run's in
// sequences. A report that is in reports twice, from two connections of one worker, counts once.
func collectHistory(reports []*protocol.Report, sequences map[string]int64) *historyEntry {
	entry := &historyEntry{}
	lastSequences := map[string]int64{}
	for _, report := range reports {
		if report.Sequence > max(sequences[report.RunID], lastSequences[report.RunID]) {
			lastSequences[report.RunID] = report.Sequence
			entry.Refusals = append(entry.Refusals, report.Refusals...)
			entry.Demand = append(entry.Demand, report.Demand...)
		}
	}
	return entry
}

// addTo adds e, which was appended to the log at the Unix time at, to rollup.
func (e *historyEntry) addTo(rollup *store.Rollup, at int64) {
	rollup.Refusals = append(rollup.Refusals, e.Refusals...)
	if rollup.Demand == nil {
		rollup.Demand = map[store.DemandKey][]store.TimedDelta{}
	}
	for _, delta := range e.Demand {
		key := store.DemandKey{Rule: delta.Rule, Shape: delta.Shape}
		rollup.Demand[key] = append(rollup.Demand[key], store.TimedDelta{Delta: delta, ReceivedAt: at})
	}
}
