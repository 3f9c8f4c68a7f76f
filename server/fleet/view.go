package fleet

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/alerts"
	"github.com/weir-limiter/weir/server/model"
)

// View has the operations that change nothing, which is all that the viewer role may use. Each answers for the
// workers of all servers, and is documented in the subpackage that implements it. An empty ruleID selects all rules.
type View struct{ hub *Hub }

// UsageView is the part of a [View] that reads usage.
type UsageView interface {
	GetUsage(ctx context.Context, query model.UsageQuery) (model.UsagePage, error)
	WriteUsageCSV(ctx context.Context, w io.Writer, query model.UsageQuery) error
}

// ListWorkers returns the connected workers, ordered by region and id.
func (v View) ListWorkers() []model.Worker { return v.hub.registry.ListWorkers() }

// ListLostWorkers returns the workers that recently disconnected without an orderly exit and have not returned.
func (v View) ListLostWorkers() []model.Worker { return v.hub.registry.ListLostWorkers() }

// GetRollout reports how many connected workers enforce revision.
func (v View) GetRollout(revision int64) model.Rollout { return v.hub.registry.GetRollout(revision) }

// ListShares returns the busiest tenants of fair-share rules in the last second.
func (v View) ListShares(ruleID string) []model.TenantShare { return v.hub.registry.ListShares(ruleID) }

// GetConcurrencySeries returns the last minutes of a rule that adapts, shares slots or queues, as this server saw them.
func (v View) GetConcurrencySeries(ruleID string) model.ConcurrencySeries {
	return v.hub.concurrency.GetSeries(ruleID)
}

// Explain evaluates request on workers in every region, and spends nothing.
func (v View) Explain(ctx context.Context, request limiter.Request) (model.Explained, error) {
	return v.hub.dispatcher.Explain(ctx, request)
}

// HasTraffic reports whether any decision was made in the last month.
func (v View) HasTraffic(ctx context.Context) (bool, error) { return v.hub.history.HasTraffic(ctx) }

// GetStats counts the decisions of the range last.
func (v View) GetStats(ctx context.Context, last time.Duration) (model.Stats, error) {
	stats, err := v.hub.history.GetStats(ctx, last)
	stats.Shares = v.ListShares("")
	stats.Concurrency = v.hub.registry.ListConcurrency()
	return stats, err
}

// GetSeries returns the traffic of the range last over time.
func (v View) GetSeries(ctx context.Context, last time.Duration, ruleID string) (model.Series, error) {
	return v.hub.history.GetSeries(ctx, last, ruleID)
}

// GetSparklines returns a short series for each of ruleIDs.
func (v View) GetSparklines(ctx context.Context, last time.Duration, ruleIDs []string) (map[string][]model.Counts, error) {
	return v.hub.history.GetSparklines(ctx, last, ruleIDs)
}

// GetTop returns top lists of up to limit entries, for the same time as [View.GetSeries].
func (v View) GetTop(ctx context.Context, last time.Duration, ruleID string, limit int) (model.Top, error) {
	return v.hub.history.GetTop(ctx, last, ruleID, limit)
}

// ListDecisions returns up to limit of the latest decisions that match filter.
func (v View) ListDecisions(filter model.Filter, limit int) model.DecisionList {
	return v.hub.history.ListDecisions(filter, limit)
}

// ServeStream serves the decision stream, until the request's context is done or the hub stops.
func (v View) ServeStream(w http.ResponseWriter, r *http.Request) {
	v.hub.serveWhileRunning(w, r, v.hub.stream.ServeHTTP)
}

// GetUsage returns one page of usage, which includes every acknowledged report.
func (v View) GetUsage(ctx context.Context, query model.UsageQuery) (model.UsagePage, error) {
	return v.hub.usage.GetPage(ctx, query)
}

// PreviewUsage is [View.GetUsage] with a bounded wait. isStale reports that the latest reports may be missing.
func (v View) PreviewUsage(ctx context.Context, query model.UsageQuery) (page model.UsagePage, isStale bool, err error) {
	return v.hub.usage.PreviewPage(ctx, query)
}

// WriteUsageCSV writes every row that query selects.
func (v View) WriteUsageCSV(ctx context.Context, w io.Writer, query model.UsageQuery) error {
	return v.hub.usage.WriteCSV(ctx, w, query)
}

// ListAlerts returns one page of the firing alerts and those of the last month: firing first, then newest first.
func (v View) ListAlerts(ctx context.Context, limit, offset int) ([]model.Alert, error) {
	return alerts.List(ctx, v.hub.store, limit, offset)
}
