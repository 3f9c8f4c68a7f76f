package usage

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

// logFixture is a reader over a real log and compactor.
type logFixture struct {
	*Reader
	t        *testing.T
	writer   *eventlog.Writer
	sequence int64
}

func newLogFixture(t *testing.T, db *store.Store) *logFixture {
	return &logFixture{Reader: NewReader(db, eventlog.NewCompactor(db, slog.Default())), t: t, writer: eventlog.NewWriter(db, "server")}
}

func (f *logFixture) report(at time.Time, costsByTenant map[string]int64) {
	f.sequence++
	report := &protocol.Report{RunID: "run", Sequence: f.sequence, Region: "eu"}
	for tenant, cost := range costsByTenant {
		report.Usage = append(report.Usage, protocol.UsageRow{Hour: at.Truncate(time.Hour).Unix(), Tenant: protocol.StorableName(tenant), Rule: "plan", Cost: cost})
	}
	testenv.RequireNoError(f.t, f.writer.Flush(f.t.Context(), []*protocol.Report{report}, nil))
}

// expectCosts compares the costs of a page, and its More flag, with expected.
func (f *logFixture) expectCosts(query model.UsageQuery, expected string) {
	f.t.Helper()
	page, err := f.GetPage(f.t.Context(), query)
	testenv.RequireNoError(f.t, err)
	costs := []int64{}
	for _, row := range page.Usage {
		costs = append(costs, row.Cost)
	}
	if actual := fmt.Sprint(costs, page.More); actual != expected {
		f.t.Errorf("query %.20v = %s, expected %s", query, actual, expected)
	}
}

func TestGetPage_FiltersAndPages(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		f := newLogFixture(t, open())
		now := time.Now()
		long := strings.Repeat("é", 4000)
		f.report(now, map[string]int64{"nul\x00": 6, long + "1": 7, long + "2": 8, "acme": 9})
		f.report(now.Add(-2*model.Day), map[string]int64{"acme": 10})
		f.expectCosts(model.UsageQuery{Tenant: "acme"}, "[10 9] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", By: "day", Limit: 1}, "[10] true")
		f.expectCosts(model.UsageQuery{Tenant: "acme", Limit: 1, Offset: 1}, "[9] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", From: now}, "[9] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", To: now.Add(-model.Day)}, "[10] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", By: "total", From: now.Add(-2 * model.Day), To: now.Add(time.Hour)}, "[19] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", By: "total", From: now.Add(-2*model.Day + time.Hour)}, "[9] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", By: "day", To: now.Add(-time.Hour)}, "[10] false")
		f.expectCosts(model.UsageQuery{Tenant: "acme", Region: "us"}, "[] false")
		f.expectCosts(model.UsageQuery{Tenant: long + "2", Rule: "plan"}, "[8] false")
		f.expectCosts(model.UsageQuery{Tenant: "nul\x00", Region: "eu"}, "[6] false")
		for i := range int64(10) {
			f.report(now, map[string]int64{"huge": 1 << 62})
			f.expectCosts(model.UsageQuery{Tenant: "huge"}, fmt.Sprintf("[%d] false", min(i+1, 4)*protocol.MaxCost))
		}
		for _, query := range []model.UsageQuery{{By: "year"}, {From: now, To: now}, {Limit: -1}, {Offset: -1}} {
			_, err := f.GetPage(t.Context(), query)
			if _, isFieldError := errors.AsType[rule.FieldErrors](err); !isFieldError {
				t.Errorf("query %+v: error = %v, expected a field error", query, err)
			}
		}
	})
}

func TestPreviewPage_ReportsUnfinishedRollup(t *testing.T) {
	f := newLogFixture(t, storetest.Open(t, storetest.NewSQLitePath(t)))
	f.report(time.Now(), map[string]int64{"acme": 2})
	f.expectCosts(model.UsageQuery{}, "[2] false")
	f.report(time.Now(), map[string]int64{"acme": 3})
	unblock := make(chan struct{})
	blocked := NewReader(f.store, eventlog.NewCompactor(f.store, slog.Default(), func([]*eventlog.Activity, *store.Rollup) { <-unblock }))
	preview := func() (cost int64, isStale bool) {
		page, isStale, err := blocked.PreviewPage(t.Context(), model.UsageQuery{By: "total"})
		testenv.RequireNoError(t, err)
		return page.Usage[0].Cost, isStale
	}
	if cost, isStale := preview(); cost != 2 || !isStale {
		t.Errorf("during a rollup, cost = %d and isStale = %t, expected 2 and true", cost, isStale)
	}
	close(unblock)
	var cost int64
	testenv.WaitUntil(t, "the preview is current", func() bool {
		var isStale bool
		cost, isStale = preview()
		return !isStale
	})
	if cost != 5 {
		t.Errorf("cost = %d, expected 5", cost)
	}
}

func TestWriteCSV_KeepsTenantsAsText(t *testing.T) {
	f := newLogFixture(t, storetest.Open(t, storetest.NewSQLitePath(t)))
	f.report(time.Now(), map[string]int64{`=HYPERLINK("x")`: 1, " @a": 2, "a;=1,\n\"b": 3, "'q": 4, "-5": -5, "acme": 6})
	var output bytes.Buffer
	testenv.RequireNoError(t, f.WriteCSV(t.Context(), &output, model.UsageQuery{}))
	rows, err := csv.NewReader(&output).ReadAll()
	testenv.RequireNoError(t, err)
	actual := map[string]string{}
	for _, row := range rows {
		actual[row[4]] = row[1]
	}
	expected := map[string]string{"cost": "tenant", "1": `'=HYPERLINK("x")`, "2": "' @a", "3": "a;=1,\n\"b", "4": "''q", "-5": "'-5", "6": "acme"}
	if fmt.Sprint(actual) != fmt.Sprint(expected) {
		t.Errorf("tenants by cost = %q, expected %q", actual, expected)
	}
}

// blockedWriter is a download that accepts nothing until its context is done.
type blockedWriter struct {
	ctx          context.Context
	blockedCount *atomic.Int64
}

func (w blockedWriter) Write([]byte) (int, error) {
	w.blockedCount.Add(1)
	<-w.ctx.Done()
	return 0, w.ctx.Err()
}

func TestWriteCSV_SlowDownloadsLeaveConnectionsFree(t *testing.T) {
	f := newLogFixture(t, storetest.Open(t, storetest.NewSQLitePath(t)))
	costs := map[string]int64{}
	for i := range 200 { // more than one buffer
		costs[fmt.Sprint("tenant-", i)] = 1
	}
	f.report(time.Now(), costs)
	var started, exporting sync.WaitGroup
	defer exporting.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var blockedCount atomic.Int64
	for range 30 {
		started.Add(1)
		exporting.Go(func() {
			started.Done()
			_ = f.WriteCSV(ctx, blockedWriter{ctx, &blockedCount}, model.UsageQuery{})
		})
	}
	started.Wait()
	testenv.WaitUntil(t, "the exports are blocked", func() bool { return blockedCount.Load() >= maxConcurrentExports })
	f.report(time.Now(), map[string]int64{"acme": 7})
	f.expectCosts(model.UsageQuery{Tenant: "acme"}, "[7] false")
	if actual := blockedCount.Load(); actual != maxConcurrentExports {
		t.Errorf("running exports = %d, expected %d", actual, maxConcurrentExports)
	}
}
