// Package outbox keeps a worker's counts, usage, refusals and demand, in memory and in a journal, until a server
// has stored them.
//
// A row is assigned to a report, identified by run and sequence number, when it is first added. The report
// is open, and accumulates further values, until it is first sent; from then on it is sealed and immutable.
// The journal records each addition under the report's ID.
//
// Invariant: a value is never sent under a lower sequence number than the one it was journaled under.
// A server ignores a report whose sequence number is not above the last that it stored for the run, so
// replaying any part of the journal counts nothing twice. Sending therefore never waits for the disk, and
// a lost write loses only the values in it.
package outbox

import (
	"log/slog"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
)

const (
	// maxCountRows and maxUsageRows bound the open reports during an outage, at about 200 bytes of memory
	// and 80 bytes of disk per row. Beyond them, rows are aggregated over longer periods.
	maxCountRows = 200_000
	maxUsageRows = 500_000

	// usageRowsPerSecond is the rate at which a worker with a journal sends usage rows, because each row
	// costs the database two upserts. With more active tenants it accumulates their usage for longer,
	// up to maxUsageDelay.
	usageRowsPerSecond = 2000
	maxUsageDelay      = time.Minute

	secondsPerHour = 3600
	secondsPerDay  = 24 * secondsPerHour
)

// OverflowTenant is billed for the tenants that exceed the outbox's capacity during a long outage.
const OverflowTenant = "(other)"

// countResolutions are the periods, in seconds, over which counts are successively aggregated.
var countResolutions = []int64{1, 60, secondsPerHour, secondsPerDay}

// Config configures an [Outbox].
type Config struct {
	// Directory holds the journal. If it is empty, nothing survives the process.
	Directory string
	RunID     string
	Region    string
	Logger    *slog.Logger
}

// Outbox is the queue of reports that no server has stored yet. [Outbox.Add], [Outbox.AddHistory] and
// [Outbox.Close] must not run concurrently with each other; everything else is safe for concurrent use.
type Outbox struct {
	journal      *journal // nil without a directory
	maxCountRows int
	maxUsageRows int

	mu sync.Mutex
	// counts and usage have separate run IDs, so that delayed usage does not block the counts behind it.
	counts  queue[protocol.CountKey]
	usage   queue[protocol.UsageKey]
	history historyQueues
	// countResolution indexes countResolutions.
	countResolution int
	usageByDay      bool
	// firstUsageHour is the hour of the oldest row added since usage was empty.
	firstUsageHour int64
	// Usage reports up to releasedSequence may be sent. releasedAt is when it was last set.
	releasedSequence int64
	releasedAt       time.Time
	// usageIsNext alternates between the queues, so that neither starves the other.
	usageIsNext bool
	// sealed holds reports in the order of sending. The first sentCount were sent on the current connection.
	sealed    []*protocol.Report
	sentCount int
	// newlyStored holds the acknowledgements that the journal does not have yet.
	newlyStored []protocol.ReportID
}

// Open returns an outbox with the reports that earlier runs left in config.Directory. They keep their IDs.
func Open(config Config) *Outbox {
	o := &Outbox{
		maxCountRows: maxCountRows,
		maxUsageRows: maxUsageRows,
		history:      newHistoryQueues(config),
		counts: queue[protocol.CountKey]{
			runID: config.RunID, region: config.Region, maxReportRows: protocol.MaxReportRows, setRows: setCountRows,
		},
		usage: queue[protocol.UsageKey]{
			runID: config.RunID + "-usage", region: config.Region, maxReportRows: protocol.MaxReportRows, setRows: setUsageRows,
		},
	}
	if config.Directory != "" {
		o.journal, o.sealed = openJournal(config.Directory, config.Logger)
	}
	return o
}

// Add queues counts and usage, and appends them to the journal. Counts can be sent at once. Usage waits
// for [Outbox.ReleaseUsage] or [Outbox.ReleaseUsageIfDue], unless the journal does not protect it.
func (o *Outbox) Add(counts []protocol.Count, usage []protocol.UsageRow) {
	o.mu.Lock()
	countsMoved := o.addCountsLocked(counts)
	usageMoved := o.addUsageLocked(usage)
	deltas := slices.Concat(o.usage.takeDeltas(), o.counts.takeDeltas(), o.history.takeDeltas())
	stored := o.newlyStored
	o.newlyStored = nil
	o.mu.Unlock()

	if o.journal != nil {
		o.journal.append(deltas, stored)
		if countsMoved || usageMoved {
			o.journal.requireCheckpoint()
		}
		o.journal.checkpointIfDue(o.copyReports)
	}
	if o.journal == nil || !o.journal.isComplete() {
		o.ReleaseUsage()
	}
}

// addCountsLocked reports whether it aggregated the open reports, which changes their sequence numbers.
func (o *Outbox) addCountsLocked(counts []protocol.Count) (aggregated bool) {
	if o.counts.rowCount() == 0 {
		o.countResolution = 0
	}
	for o.counts.rowCount() > o.maxCountRows && o.countResolution+1 < len(countResolutions) {
		o.countResolution++
		o.counts.aggregate(o.truncateCountKeyLocked)
		aggregated = true
	}
	job := timeslice.Start()
	for _, count := range counts {
		job.Step()
		o.counts.add(o.truncateCountKeyLocked(count.CountKey), count.N)
	}
	return aggregated
}

func (o *Outbox) truncateCountKeyLocked(key protocol.CountKey) protocol.CountKey {
	key.At -= key.At % countResolutions[o.countResolution]
	return key
}

// addUsageLocked reports whether it aggregated the open reports, which changes their sequence numbers.
func (o *Outbox) addUsageLocked(usage []protocol.UsageRow) (aggregated bool) {
	if len(usage) == 0 {
		return false
	}
	if o.usage.rowCount() == 0 {
		o.usageByDay = false
		o.firstUsageHour = usage[0].Hour
	}
	spansHours := usage[0].Hour != o.firstUsageHour
	if spansHours && !o.usageByDay && o.usage.rowCount()+len(usage) > o.maxUsageRows {
		o.usageByDay = true
		o.usage.aggregate(o.truncateUsageKeyLocked)
		aggregated = true
	}
	// An empty outbox has capacity for one call's rows, however many there are.
	capacity := max(o.maxUsageRows, len(usage))
	job := timeslice.Start()
	for _, r := range usage {
		job.Step()
		key := o.truncateUsageKeyLocked(r.UsageKey)
		if o.usage.rowCount() >= capacity && !o.usage.contains(key) {
			key.Tenant = OverflowTenant
			key.Attributes = ""
		}
		o.usage.add(key, r.Cost)
	}
	return aggregated
}

func (o *Outbox) truncateUsageKeyLocked(key protocol.UsageKey) protocol.UsageKey {
	if o.usageByDay {
		key.Hour -= key.Hour % secondsPerDay
	}
	return key
}

// ReleaseUsage lets [Outbox.Next] return all usage added so far.
func (o *Outbox) ReleaseUsage() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.releaseUsageLocked(time.Now())
}

// ReleaseUsageIfDue is [Outbox.ReleaseUsage] limited to usageRowsPerSecond. It also releases when an hour
// has ended, to complete that hour's bill, and at half the capacity, so that the delay causes no overflow.
func (o *Outbox) ReleaseUsageIfDue(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	rowCount := o.usage.rowCount()
	delay := min(time.Duration(rowCount/usageRowsPerSecond)*time.Second, maxUsageDelay)
	hourEnded := now.Unix()/secondsPerHour != o.releasedAt.Unix()/secondsPerHour
	if now.Sub(o.releasedAt) >= delay || hourEnded || rowCount > o.maxUsageRows/2 {
		o.releaseUsageLocked(now)
	}
}

func (o *Outbox) releaseUsageLocked(now time.Time) {
	o.releasedSequence = o.usage.lastSequence
	o.releasedAt = now
}

// Rewind makes [Outbox.Next] start again at the first unacknowledged report. Call it for each new connection.
func (o *Outbox) Rewind() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.sentCount = 0
}

// Next returns the report to send now, or nil if there is none or too many are unacknowledged.
func (o *Outbox) Next() *protocol.Report {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.sentCount >= protocol.MaxUnackedReports {
		return nil
	}
	if o.sentCount == len(o.sealed) {
		report := o.sealNextLocked()
		if report == nil {
			return nil
		}
		o.sealed = append(o.sealed, report)
	}
	o.sentCount++
	return o.sealed[o.sentCount-1]
}

func (o *Outbox) sealNextLocked() *protocol.Report {
	if o.usageIsNext || o.counts.rowCount() == 0 {
		if report := o.usage.sealFirst(o.releasedSequence); report != nil {
			o.usageIsNext = false
			return report
		}
	}
	o.usageIsNext = true
	if report := o.counts.sealFirst(math.MaxInt64); report != nil {
		return report
	}
	return o.history.sealNext()
}

// Acknowledge removes the report with that ID, and all that were sent before it.
func (o *Outbox) Acknowledge(id protocol.ReportID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	storedCount := 1 + slices.IndexFunc(o.sealed[:o.sentCount], func(report *protocol.Report) bool {
		return report.ReportID == id
	})
	for _, report := range o.sealed[:storedCount] {
		o.newlyStored = append(o.newlyStored, report.ReportID)
	}
	o.sealed = slices.Delete(o.sealed, 0, storedCount)
	o.sentCount -= storedCount
}

// RowCount returns the number of rows that no server has stored yet.
func (o *Outbox) RowCount() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	rowCount := o.counts.rowCount() + o.usage.rowCount() + o.history.countRows()
	for _, report := range o.sealed {
		rowCount += report.CountRows()
	}
	return rowCount
}

// copyReports returns all unacknowledged reports, in a form that later additions do not change.
func (o *Outbox) copyReports() []*protocol.Report {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Concat(o.sealed, o.usage.copyReports(), o.counts.copyReports(), o.history.copyReports())
}

// Close replaces the journal by one checkpoint of the unacknowledged reports.
func (o *Outbox) Close() error {
	if o.journal == nil {
		return nil
	}
	return o.journal.close(o.copyReports())
}
