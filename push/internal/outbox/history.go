package outbox

import (
	"slices"
	"time"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
)

const (
	// maxRefusalRows bounds the open refusal rows during an outage, at about 1 kB of memory each. Beyond half of it
	// new rows keep only their tenant, and beyond all of it only their rule.
	maxRefusalRows = 100_000
	// refusalRowsPerSecond is the rate at which refusal rows are sent, until the delay reaches maxRefusalDelay.
	refusalRowsPerSecond = 500
	maxRefusalDelay      = 5 * time.Second
	// maxDemandEntries bounds the unsent demand at about 20 MB. Beyond it the oldest is dropped.
	maxDemandEntries = 300_000
)

// historyQueues holds refusals and demand. Each has a run ID of its own.
type historyQueues struct {
	refusals       queue[protocol.RefusalKey]
	maxRefusalRows int
	// Refusal reports up to releasedSequence may be sent. releasedAt is when it was last set.
	releasedSequence int64
	releasedAt       time.Time

	// demandReports are immutable. The journal does not have the last unjournaledCount of them yet.
	demandReports    []*protocol.Report
	unjournaledCount int
	demandEntryCount int
	lastDemandID     protocol.ReportID
}

func newHistoryQueues(config Config) historyQueues {
	return historyQueues{
		maxRefusalRows: maxRefusalRows,
		refusals: queue[protocol.RefusalKey]{
			runID: config.RunID + "-refusals", region: config.Region, maxReportRows: protocol.MaxRefusalReportRows, setRows: setRefusalRows,
		},
		lastDemandID: protocol.ReportID{RunID: config.RunID + "-demand"},
	}
}

func setRefusalRows(report *protocol.Report, rows []row[protocol.RefusalKey]) {
	report.Refusals = make([]protocol.RefusalRow, len(rows))
	for i, r := range rows {
		report.Refusals[i] = protocol.RefusalRow{RefusalKey: r.key, Count: r.value}
	}
}

// AddHistory queues refusals and demand. The next [Outbox.Add] journals them. Unless sendNow is set, many refusal
// rows wait a few seconds, in which a subject's counts are summed.
func (o *Outbox) AddHistory(refusals []protocol.RefusalRow, deltas []demand.Delta, now time.Time, sendNow bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	h := &o.history
	for _, r := range refusals {
		h.refusals.add(h.fitRefusalKey(r.RefusalKey), r.Count)
	}
	delay := min(time.Duration(h.refusals.rowCount()/refusalRowsPerSecond)*time.Second, maxRefusalDelay)
	if sendNow || now.Sub(h.releasedAt) >= delay {
		h.releasedSequence = h.refusals.lastSequence
		h.releasedAt = now
	}
	h.addDemand(deltas)
}

// fitRefusalKey aggregates a new key according to how full the queue is.
func (h *historyQueues) fitRefusalKey(key protocol.RefusalKey) protocol.RefusalKey {
	rowCount := h.refusals.rowCount()
	if rowCount < h.maxRefusalRows/2 || h.refusals.contains(key) {
		return key
	}
	key.Example = ""
	byTenant := key.Aggregate(max(key.Aggregation, protocol.ByTenant))
	if rowCount < h.maxRefusalRows || h.refusals.contains(byTenant) {
		return byTenant
	}
	if rowCount >= 2*h.maxRefusalRows {
		key.Minute -= key.Minute % secondsPerDay
	}
	key.Limit = 0
	return key.Aggregate(protocol.ByRule)
}

func (h *historyQueues) addDemand(deltas []demand.Delta) {
	var report *protocol.Report
	for _, delta := range deltas {
		if report == nil || report.CountRows() >= protocol.MaxReportRows {
			h.lastDemandID.Sequence++
			report = &protocol.Report{ReportID: h.lastDemandID, Region: h.refusals.region}
			h.demandReports = append(h.demandReports, report)
			h.unjournaledCount++
		}
		report.Demand = append(report.Demand, delta)
		h.demandEntryCount += len(delta.Entries)
	}
	for h.demandEntryCount > maxDemandEntries {
		h.takeDemandReport()
	}
}

func (h *historyQueues) takeDemandReport() *protocol.Report {
	report := h.demandReports[0]
	h.demandReports[0] = nil
	h.demandReports = h.demandReports[1:]
	h.demandEntryCount -= report.CountRows()
	h.unjournaledCount = min(h.unjournaledCount, len(h.demandReports))
	return report
}

func (h *historyQueues) takeDeltas() []*protocol.Report {
	unjournaled := h.demandReports[len(h.demandReports)-h.unjournaledCount:]
	h.unjournaledCount = 0
	return append(h.refusals.takeDeltas(), unjournaled...)
}

// sealNext returns nil if no report may be sent.
func (h *historyQueues) sealNext() *protocol.Report {
	if report := h.refusals.sealFirst(h.releasedSequence); report != nil || len(h.demandReports) == 0 {
		return report
	}
	return h.takeDemandReport()
}

func (h *historyQueues) countRows() int { return h.refusals.rowCount() + h.demandEntryCount }

func (h *historyQueues) copyReports() []*protocol.Report {
	return slices.Concat(h.refusals.copyReports(), h.demandReports)
}
