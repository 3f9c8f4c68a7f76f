package outbox

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/internal/protocol"
)

func TestAddHistory_LongOutageIsBoundedAndSurvivesCrash(t *testing.T) {
	config := Config{Directory: t.TempDir(), RunID: "first", Logger: slog.New(slog.DiscardHandler)}
	crashed := Open(config)
	crashed.history.maxRefusalRows = 10
	for i := range 100 {
		refusal := protocol.RefusalRow{Minute: 60, Rule: "plan", Tenant: fmt.Sprint("tenant-", i), IP: "192.0.2.1", Count: 2}
		delta := demand.Delta{Rule: "plan", Entries: []demand.Entry{{Counter: 1, Cost: 3, Requests: 1}}}
		crashed.AddHistory([]protocol.RefusalRow{refusal}, []demand.Delta{delta}, time.Unix(60, 0), false)
		crashed.Add(nil, nil)
	}
	config.RunID = "second"
	restarted := Open(config)
	var rowsByAggregation [protocol.ByRule + 1]int
	var refusalCount, cost int64
	for report := restarted.Next(); report != nil; report = restarted.Next() {
		for _, row := range report.Refusals {
			rowsByAggregation[row.Aggregation]++
			refusalCount += row.Count
		}
		for _, delta := range report.Demand {
			cost += delta.Entries[0].Cost
		}
		restarted.Acknowledge(report.ReportID)
	}
	if actual, expected := fmt.Sprint(rowsByAggregation, refusalCount, cost), "[5 0 5 1] 200 300"; actual != expected {
		t.Errorf("rows by aggregation, refusals and demand = %s, expected %s", actual, expected)
	}
}
