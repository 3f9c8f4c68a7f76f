package outbox

import (
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
)

// fakeServer deduplicates as a server does: it ignores a report unless its sequence number is the run's highest.
type fakeServer struct {
	lastSequences map[string]int64
	decisionCount int64
	costs         map[string]int64
}

func newFakeServer() *fakeServer {
	return &fakeServer{lastSequences: map[string]int64{}, costs: map[string]int64{}}
}

func (s *fakeServer) storeReport(report *protocol.Report) {
	if report.Sequence <= s.lastSequences[report.RunID] {
		return
	}
	s.lastSequences[report.RunID] = report.Sequence
	for _, count := range report.Counts {
		s.decisionCount += count.N
	}
	for _, usage := range report.Usage {
		s.costs[usage.Tenant] += usage.Cost
	}
}

func (s *fakeServer) drainOutbox(o *Outbox) {
	o.Rewind()
	o.ReleaseUsage()
	for report := o.Next(); report != nil; report = o.Next() {
		s.storeReport(report)
		o.Acknowledge(report.ReportID)
	}
}

func (s *fakeServer) sumCosts() (sum int64) {
	for _, cost := range s.costs {
		sum += cost
	}
	return sum
}

func openOutbox(directory, runID string) *Outbox {
	return Open(Config{Directory: directory, RunID: runID, Region: "eu", Logger: slog.New(slog.DiscardHandler)})
}

// makeUsage returns a cost of 1 for each of tenantCount tenants, numbered from firstTenant.
func makeUsage(hour int64, firstTenant, tenantCount int) []protocol.UsageRow {
	rows := make([]protocol.UsageRow, tenantCount)
	for i := range rows {
		rows[i] = protocol.UsageRow{Hour: hour * secondsPerHour, Tenant: fmt.Sprint(firstTenant + i), Rule: "plan", Cost: 1}
	}
	return rows
}

func measureDirectory(t *testing.T, directory string) (size int64) {
	paths, _ := filepath.Glob(filepath.Join(directory, "*"))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		size += info.Size()
	}
	return size
}

func TestAdd_LongOutageBoundsRowsAndKeepsSums(t *testing.T) {
	const hourCount, rowsPerHour, maxRows = 6, 1200, 2000
	o := openOutbox("", "run")
	o.maxCountRows = maxRows
	o.maxUsageRows = maxRows
	for hour := range int64(hourCount) {
		for second := range int64(rowsPerHour) {
			o.Add([]protocol.Count{{At: hour*secondsPerHour + second, N: 1}}, nil)
		}
		o.Add(nil, makeUsage(hour, int(hour)*rowsPerHour, rowsPerHour))
	}
	if o.counts.rowCount() > maxRows+1 || o.usage.rowCount() > maxRows+1 {
		t.Errorf("count rows = %d, usage rows = %d, expected at most %d each", o.counts.rowCount(), o.usage.rowCount(), maxRows+1)
	}
	server := newFakeServer()
	server.drainOutbox(o)
	if expected := int64(hourCount * rowsPerHour); server.decisionCount != expected || server.sumCosts() != expected {
		t.Errorf("decisions = %d, cost = %d, expected %d each", server.decisionCount, server.sumCosts(), expected)
	}
	if expected := int64(hourCount*rowsPerHour - maxRows); server.costs[OverflowTenant] != expected {
		t.Errorf("cost of %s = %d, expected %d", OverflowTenant, server.costs[OverflowTenant], expected)
	}
}

func TestReleaseUsageIfDue_DelaysManyTenantsButNotCounts(t *testing.T) {
	start := time.Unix(100*secondsPerHour, 0)
	for _, test := range []struct {
		name        string
		tenantCount int
		elapsed     time.Duration
		expected    bool
	}{
		{"few tenants", usageRowsPerSecond - 1, 0, true},
		{"before the delay", 3 * usageRowsPerSecond, 2 * time.Second, false},
		{"after the delay", 3 * usageRowsPerSecond, 3 * time.Second, true},
	} {
		o := openOutbox(t.TempDir(), "run")
		o.ReleaseUsageIfDue(start)
		o.Add([]protocol.Count{{N: 1}}, makeUsage(100, 0, test.tenantCount))
		o.ReleaseUsageIfDue(start.Add(test.elapsed))
		if report := o.Next(); report == nil || len(report.Counts) != 1 {
			t.Errorf("%s: first report = %+v, expected the count", test.name, report)
		}
		if released := o.Next() != nil; released != test.expected {
			t.Errorf("%s: usage released = %t, expected %t", test.name, released, test.expected)
		}
	}
}

func TestAdd_WithoutJournalDoesNotDelayUsage(t *testing.T) {
	for name, directory := range map[string]string{"no directory": "", "failing disk": filepath.Join(t.TempDir(), "missing")} {
		o := openOutbox(directory, "run")
		o.Add(nil, makeUsage(1, 0, 3*usageRowsPerSecond))
		if report := o.Next(); report == nil || len(report.Usage) != protocol.MaxReportRows {
			t.Errorf("%s: Next returned a report = %t, expected a full usage report", name, report != nil)
		}
	}
}

func TestNext_LimitsUnacknowledgedReports(t *testing.T) {
	o := openOutbox("", "run")
	o.usage.maxReportRows = 1
	o.Add(nil, makeUsage(1, 0, 2*protocol.MaxUnackedReports))
	sentCount := 0
	for o.Next() != nil {
		sentCount++
	}
	o.Acknowledge(protocol.ReportID{RunID: "unknown", Sequence: math.MaxInt64})
	if sentCount != protocol.MaxUnackedReports || o.Next() != nil {
		t.Errorf("sent %d reports, expected %d and no more after an unknown acknowledgement", sentCount, protocol.MaxUnackedReports)
	}
}
