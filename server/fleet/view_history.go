package fleet

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// GetStatsBetween counts the decisions of [from, to).
func (v View) GetStatsBetween(ctx context.Context, from, to time.Time) (model.Stats, error) {
	stats, err := v.hub.history.GetStatsBetween(ctx, from, to)
	stats.Shares = v.ListShares("")
	stats.Concurrency = v.hub.registry.ListConcurrency()
	return stats, err
}

// GetSeriesBetween returns the traffic of [from, to) over time.
func (v View) GetSeriesBetween(ctx context.Context, from, to time.Time, ruleID string) (model.Series, error) {
	return v.hub.history.GetSeriesBetween(ctx, from, to, ruleID)
}

// ListRefusals returns one page of refusal history.
func (v View) ListRefusals(ctx context.Context, query model.RefusalQuery) (model.RefusalPage, error) {
	return v.hub.tuning.ListRefusals(ctx, query)
}

// GetRefusalSeries returns the refusals of one subject over time.
func (v View) GetRefusalSeries(ctx context.Context, query model.RefusalQuery) (model.Series, error) {
	return v.hub.tuning.GetRefusalSeries(ctx, query)
}

// GetDemand analyzes the demand of the subjects of a rule.
func (v View) GetDemand(ctx context.Context, measured rule.Rule, query model.DemandQuery) (model.Demand, error) {
	return v.hub.tuning.GetDemand(ctx, measured, query)
}
