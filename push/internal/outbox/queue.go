package outbox

import (
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
)

// row is a count or a cost under its key.
type row[K comparable] struct {
	key   K
	value int64
}

// openReport is a report that has a sequence number but was never sent, so its rows can still change.
type openReport[K comparable] struct {
	sequence int64
	rows     []row[K]
	// deltas are the additions to rows that the journal does not have yet.
	deltas []row[K]
}

// rowPosition locates a row in an open report.
type rowPosition[K comparable] struct {
	report *openReport[K]
	index  int
}

// queue holds the open reports of one kind of row, in sequence order. Each key occurs once in the queue.
type queue[K comparable] struct {
	runID  string
	region string
	// maxReportRows is the number of rows after which a new report is opened.
	maxReportRows int
	// setRows stores rows in the field of a report that has their kind.
	setRows func(*protocol.Report, []row[K])

	reports      []*openReport[K]
	positions    map[K]rowPosition[K]
	lastSequence int64
}

func (q *queue[K]) rowCount() int { return len(q.positions) }

func (q *queue[K]) contains(key K) bool {
	_, exists := q.positions[key]
	return exists
}

// add adds value to the row of key, and records the change for [queue.takeDeltas].
func (q *queue[K]) add(key K, value int64) {
	report := q.merge(key, value)
	report.deltas = append(report.deltas, row[K]{key, value})
}

// merge adds value to the row of key, which it appends if necessary, and returns the row's report.
func (q *queue[K]) merge(key K, value int64) *openReport[K] {
	position, exists := q.positions[key]
	if !exists {
		position = q.appendRow(key)
	}
	total := &position.report.rows[position.index].value
	*total = protocol.AddCost(*total, value)
	return position.report
}

func (q *queue[K]) appendRow(key K) rowPosition[K] {
	if len(q.reports) == 0 || len(q.reports[len(q.reports)-1].rows) == q.maxReportRows {
		q.lastSequence++
		q.reports = append(q.reports, &openReport[K]{sequence: q.lastSequence})
	}
	if q.positions == nil {
		q.positions = map[K]rowPosition[K]{}
	}
	report := q.reports[len(q.reports)-1]
	position := rowPosition[K]{report, len(report.rows)}
	report.rows = append(report.rows, row[K]{key: key})
	q.positions[key] = position
	return position
}

// aggregate merges the rows whose keys have the same image under mapKey. The rows move to new, higher
// sequence numbers, as the package's invariant requires. Pending deltas are discarded: call it without any.
func (q *queue[K]) aggregate(mapKey func(K) K) {
	previous := q.reports
	q.reports = nil
	q.positions = nil
	job := timeslice.Start()
	for _, report := range previous {
		for _, r := range report.rows {
			job.Step()
			q.merge(mapKey(r.key), r.value)
		}
	}
}

// takeDeltas returns, for each report that changed since the last call, a partial report with the changes.
func (q *queue[K]) takeDeltas() []*protocol.Report {
	var deltas []*protocol.Report
	for _, report := range q.reports {
		if len(report.deltas) > 0 {
			deltas = append(deltas, q.buildReport(report.sequence, report.deltas))
			report.deltas = nil
		}
	}
	return deltas
}

// copyReports returns copies of all open reports.
func (q *queue[K]) copyReports() []*protocol.Report {
	copies := make([]*protocol.Report, len(q.reports))
	job := timeslice.Start()
	for i, report := range q.reports {
		job.Yield()
		copies[i] = q.buildReport(report.sequence, report.rows)
	}
	return copies
}

// sealFirst removes and returns the first open report. It returns nil if there is none up to maxSequence.
func (q *queue[K]) sealFirst(maxSequence int64) *protocol.Report {
	if len(q.reports) == 0 || q.reports[0].sequence > maxSequence {
		return nil
	}
	first := q.reports[0]
	q.reports[0] = nil
	q.reports = q.reports[1:]
	if len(q.reports) == 0 {
		q.positions = nil // a map never shrinks
	}
	for _, r := range first.rows {
		delete(q.positions, r.key)
	}
	return q.buildReport(first.sequence, first.rows)
}

func (q *queue[K]) buildReport(sequence int64, rows []row[K]) *protocol.Report {
	report := &protocol.Report{RunID: q.runID, Sequence: sequence, Region: q.region}
	q.setRows(report, rows)
	return report
}

func setCountRows(report *protocol.Report, rows []row[protocol.CountKey]) {
	report.Counts = make([]protocol.Count, len(rows))
	for i, r := range rows {
		report.Counts[i] = protocol.Count{CountKey: r.key, N: r.value}
	}
}

func setUsageRows(report *protocol.Report, rows []row[protocol.UsageKey]) {
	report.Usage = make([]protocol.UsageRow, len(rows))
	for i, r := range rows {
		report.Usage[i] = protocol.UsageRow{UsageKey: r.key, Cost: r.value}
	}
}
