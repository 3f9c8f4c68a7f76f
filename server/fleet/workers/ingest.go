package workers

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// maxRowsPerFlush bounds a transaction to about a second when many workers send a backlog at once.
	maxRowsPerFlush = 100_000
	// announceInterval is how often an unchanged worker list is repeated, and so how old its rates can be.
	announceInterval = 2 * time.Second
	// maxCount is far above any real count, and 2^18 of them can be summed without overflow.
	maxCount = 1 << 45
)

// sanitizeReport corrects clock skew, and ensures that report cannot fail the transaction that it shares with others.
func sanitizeReport(report *protocol.Report, skew time.Duration) {
	now := time.Now().Unix()
	report.RunID = protocol.StorableName(report.RunID)
	report.Region = protocol.StorableName(report.Region)
	for i := range report.Counts {
		count := &report.Counts[i]
		count.At = max(min(count.At+int64(skew/time.Second), now), 0)
		count.Series = protocol.StorableName(count.Series)
		count.Class %= protocol.ClassCount
		count.N = max(min(count.N, maxCount), 0)
	}
	for i := range report.Usage {
		row := &report.Usage[i]
		row.Hour += int64(skew.Round(time.Hour) / time.Second)
		row.Tenant = protocol.StorableName(row.Tenant)
		row.Rule = protocol.StorableName(row.Rule)
		row.Unit = protocol.StorableName(row.Unit)
		row.Attributes = protocol.StorableName(row.Attributes)
	}
	sanitizeHistory(report, skew)
}

func sanitizeHistory(report *protocol.Report, skew time.Duration) {
	for i := range report.Refusals {
		row := &report.Refusals[i]
		row.Minute += int64(skew.Round(time.Minute) / time.Second)
		row.Count = max(min(row.Count, maxCount), 0)
		row.Aggregation = max(min(row.Aggregation, protocol.ByRule), protocol.BySubject)
		for _, name := range []*string{&row.Rule, &row.Reason, &row.Tenant, &row.User, &row.Key, &row.IP} {
			*name = protocol.StorableName(*name)
		}
	}
	for i := range report.Demand {
		delta := &report.Demand[i]
		delta.Rule = protocol.StorableName(delta.Rule)
		delta.Shape = protocol.StorableName(delta.Shape)
	}
}

// sanitizeSamples returns up to limit of samples: redacted, attributed to conn's worker and with plausible times and weights.
func (r *Registry) sanitizeSamples(conn *workerConn, samples []protocol.Sample, limit int, now time.Time) (sanitized []*protocol.Sample) {
	for _, sample := range samples[:min(len(samples), limit)] {
		sample.At = sample.At.Add(conn.skew).UTC()
		if sample.At.After(now) || now.Sub(sample.At) > 12*model.Month {
			sample.At = now.UTC()
		}
		r.config.Rules.Current().Redactor().RedactSample(&sample)
		sample.Worker = conn.id
		sample.Rule = protocol.StorableName(sample.Rule)
		sample.Weight = max(min(sample.Weight, maxCount), 1)
		sanitized = append(sanitized, &sample)
	}
	return sanitized
}

func (r *Registry) extractActivity(conn *workerConn, report *protocol.StatusReport, now time.Time) eventlog.Activity {
	delayed := r.sanitizeSamples(conn, report.DelayedSamples, protocol.MaxSamples, now)
	return eventlog.Activity{
		Samples:       append(delayed, r.sanitizeSamples(conn, report.Samples, protocol.MaxSamples, now)...),
		QuotaReadings: r.sanitizeSamples(conn, report.QuotaReadings, protocol.MaxQuotaReadings, now),
		Demand:        r.config.Divider.BuildDemands(conn.region, report.BusyCounters, now),
	}
}

// Flush appends the buffered events, the workers' reports and, if due, the worker list to the log. Then it
// acknowledges the reports. Calls of Flush and [Registry.FlushAndLeave] must not overlap.
func (r *Registry) Flush(ctx context.Context) error {
	isRepeatDue := !r.wasAnnouncementEmpty && time.Since(r.announcedAt) >= announceInterval
	if !r.needsAnnouncement.Swap(false) && !isRepeatDue {
		return r.flushWithList(ctx, nil)
	}
	r.pruneLostWorkers()
	return r.flushWithList(ctx, &eventlog.WorkerList{
		Workers: r.listLocalWorkers(), LostWorkers: r.listLocalLostWorkers(),
		Shares: r.collectLocalShares().groupByRegion(), PublicKey: r.keys.public[:],
		Concurrency: r.collectLocalConcurrency().groupByRegion(),
	})
}

// FlushAndLeave is the last flush of a server. It tells the other servers that this one has no workers.
func (r *Registry) FlushAndLeave(ctx context.Context) error {
	return r.flushWithList(ctx, &eventlog.WorkerList{})
}

func (r *Registry) flushWithList(ctx context.Context, list *eventlog.WorkerList) error {
	reports, reportCounts := r.collectReports()
	if err := r.config.Log.Flush(ctx, reports, list); err != nil {
		r.needsAnnouncement.Store(true)
		return err
	}
	if list != nil {
		r.announcedAt = time.Now()
		r.wasAnnouncementEmpty = len(list.Workers)+len(list.LostWorkers) == 0
	}
	for conn, count := range reportCounts {
		conn.acknowledgeReports(count)
	}
	r.storedReportCount.Add(int64(len(reports)))
	return nil
}

// collectReports returns the unstored reports, up to about maxRowsPerFlush rows, and how many each connection has.
func (r *Registry) collectReports() (reports []*protocol.Report, reportCounts map[*workerConn]int) {
	reportCounts = map[*workerConn]int{}
	rowCount := 0
	for _, conn := range r.listConns() {
		for _, report := range conn.getReports() {
			reports = append(reports, report)
			reportCounts[conn]++
			rowCount += report.CountRows()
		}
		if rowCount > maxRowsPerFlush {
			r.config.Log.FlushRequests.Notify()
			break
		}
	}
	return reports, reportCounts
}

// CountStoredReports returns the number of reports that this server has acknowledged.
func (r *Registry) CountStoredReports() int64 { return r.storedReportCount.Load() }
