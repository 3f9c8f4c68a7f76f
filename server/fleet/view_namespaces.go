package fleet

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// TrafficView is the part of [View] that can be restricted to namespaces.
type TrafficView interface {
	GetRollout(revision int64) model.Rollout
	ListShares(ruleID string) []model.TenantShare
	GetConcurrencySeries(ruleID string) model.ConcurrencySeries
	Explain(ctx context.Context, request limiter.Request) (model.Explained, error)
	GetStats(ctx context.Context, last time.Duration) (model.Stats, error)
	GetStatsBetween(ctx context.Context, from, to time.Time) (model.Stats, error)
	GetSeries(ctx context.Context, last time.Duration, ruleID string) (model.Series, error)
	GetSeriesBetween(ctx context.Context, from, to time.Time, ruleID string) (model.Series, error)
	GetSparklines(ctx context.Context, last time.Duration, ruleIDs []string) (map[string][]model.Counts, error)
	GetTop(ctx context.Context, last time.Duration, ruleID string, limit int) (model.Top, error)
	ListDecisions(filter model.Filter, limit int) model.DecisionList
	ServeStream(w http.ResponseWriter, r *http.Request)
	ListRefusals(ctx context.Context, query model.RefusalQuery) (model.RefusalPage, error)
	GetRefusalSeries(ctx context.Context, query model.RefusalQuery) (model.Series, error)
	GetDemand(ctx context.Context, measured rule.Rule, query model.DemandQuery) (model.Demand, error)
	GetUsage(ctx context.Context, query model.UsageQuery) (model.UsagePage, error)
	PreviewUsage(ctx context.Context, query model.UsageQuery) (page model.UsagePage, isStale bool, err error)
	WriteUsageCSV(ctx context.Context, w io.Writer, query model.UsageQuery) error
}

// Restrict returns the part of v that is in scope.
func (v View) Restrict(scope *model.TrafficScope) TrafficView { return restrictedView{v, scope} }

// restrictedView does not embed View, so that a new query is unavailable until it has been restricted here.
type restrictedView struct {
	all   View
	scope *model.TrafficScope
}

// requireRule also rejects an empty ruleID, which selects all rules.
func (v restrictedView) requireRule(ruleID string) error {
	if !v.scope.IncludesRule(ruleID) {
		return fmt.Errorf("rule %.128q: %w", ruleID, model.ErrNotFound)
	}
	return nil
}

func (v restrictedView) GetRollout(revision int64) model.Rollout { return v.all.GetRollout(revision) }

func (v restrictedView) ListShares(ruleID string) []model.TenantShare {
	return slices.DeleteFunc(slices.Clone(v.all.ListShares(ruleID)), func(share model.TenantShare) bool { return !v.scope.IncludesRule(share.Rule) })
}

func (v restrictedView) GetConcurrencySeries(ruleID string) model.ConcurrencySeries {
	if !v.scope.IncludesRule(ruleID) {
		ruleID = "" // no rule has this id, so every point is zero
	}
	return v.all.GetConcurrencySeries(ruleID)
}

// Explain lists a rule outside the scope only if it applies, as a rule without a namespace may.
func (v restrictedView) Explain(ctx context.Context, request limiter.Request) (model.Explained, error) {
	if request.Namespace == "" && len(v.scope.Namespaces) == 1 {
		request.Namespace = v.scope.Namespaces[0]
	}
	if !v.scope.IncludesNamespace(request.Namespace) {
		return model.Explained{}, fmt.Errorf("%w: the check's namespace must be one of %s", model.ErrForbidden, v.scope.Namespaces)
	}
	explained, err := v.all.Explain(ctx, request)
	explained.Rules = slices.DeleteFunc(explained.Rules, func(verdict limiter.RuleVerdict) bool {
		return !verdict.Applies && !v.scope.IncludesRule(verdict.Rule)
	})
	explained.Omitted = len(v.scope.ListRuleIDs())
	for _, verdict := range explained.Rules {
		if v.scope.IncludesRule(verdict.Rule) {
			explained.Omitted--
		}
	}
	return explained, err
}

func (v restrictedView) GetStats(ctx context.Context, last time.Duration) (model.Stats, error) {
	return v.restrictStats(v.all.GetStats(ctx, last))
}

func (v restrictedView) GetStatsBetween(ctx context.Context, from, to time.Time) (model.Stats, error) {
	return v.restrictStats(v.all.GetStatsBetween(ctx, from, to))
}

// restrictStats keeps the counts by rule, and sums them. The other breakdowns mix all namespaces, and become empty.
func (v restrictedView) restrictStats(stats model.Stats, err error) (model.Stats, error) {
	maps.DeleteFunc(stats.ByRule, func(id string, _ model.Counts) bool { return !v.scope.IncludesRule(id) })
	stats.Breakdown = model.Breakdown{
		ByRule:     stats.ByRule,
		ByScope:    map[rule.Scope]model.Counts{},
		ByPriority: map[rule.Priority]model.Counts{},
		ByReason:   map[limiter.Reason]int64{},
	}
	for _, counts := range stats.ByRule {
		stats.Allowed += counts.Allowed
		stats.Refused += counts.Refused
		stats.Shed += counts.Shed
		stats.WouldRefuse += counts.WouldRefuse
	}
	stats.Shares = v.ListShares("")
	stats.Concurrency = slices.DeleteFunc(v.all.hub.registry.ListConcurrency(), func(c model.RuleConcurrency) bool { return !v.scope.IncludesRule(c.Rule) })
	return stats, err
}

func (v restrictedView) GetSeries(ctx context.Context, last time.Duration, ruleID string) (model.Series, error) {
	if err := v.requireRule(ruleID); err != nil {
		return model.Series{}, err
	}
	return v.all.GetSeries(ctx, last, ruleID)
}

func (v restrictedView) GetSeriesBetween(ctx context.Context, from, to time.Time, ruleID string) (model.Series, error) {
	if err := v.requireRule(ruleID); err != nil {
		return model.Series{}, err
	}
	return v.all.GetSeriesBetween(ctx, from, to, ruleID)
}

func (v restrictedView) GetSparklines(ctx context.Context, last time.Duration, ruleIDs []string) (map[string][]model.Counts, error) {
	return v.all.GetSparklines(ctx, last, slices.DeleteFunc(slices.Clone(ruleIDs), func(id string) bool { return !v.scope.IncludesRule(id) }))
}

func (v restrictedView) GetTop(ctx context.Context, last time.Duration, ruleID string, limit int) (model.Top, error) {
	if err := v.requireRule(ruleID); err != nil {
		return model.Top{}, err
	}
	return v.all.GetTop(ctx, last, ruleID, limit)
}

func (v restrictedView) ListDecisions(filter model.Filter, limit int) model.DecisionList {
	filter.TrafficScope = v.scope
	return v.all.ListDecisions(filter, limit)
}

func (v restrictedView) ServeStream(w http.ResponseWriter, r *http.Request) {
	hub := v.all.hub
	hub.serveWhileRunning(w, r, func(w http.ResponseWriter, r *http.Request) { hub.stream.ServeScope(w, r, v.scope) })
}

func (v restrictedView) ListRefusals(ctx context.Context, query model.RefusalQuery) (model.RefusalPage, error) {
	query.PermittedRules = v.scope.ListRuleIDs()
	return v.all.ListRefusals(ctx, query)
}

func (v restrictedView) GetRefusalSeries(ctx context.Context, query model.RefusalQuery) (model.Series, error) {
	query.PermittedRules = v.scope.ListRuleIDs()
	return v.all.GetRefusalSeries(ctx, query)
}

func (v restrictedView) GetDemand(ctx context.Context, measured rule.Rule, query model.DemandQuery) (model.Demand, error) {
	if err := v.requireRule(measured.ID); err != nil {
		return model.Demand{}, err
	}
	return v.all.GetDemand(ctx, measured, query)
}

func (v restrictedView) GetUsage(ctx context.Context, query model.UsageQuery) (model.UsagePage, error) {
	query.Namespaces = v.scope.Namespaces
	return v.all.GetUsage(ctx, query)
}

func (v restrictedView) PreviewUsage(ctx context.Context, query model.UsageQuery) (page model.UsagePage, isStale bool, err error) {
	query.Namespaces = v.scope.Namespaces
	return v.all.PreviewUsage(ctx, query)
}

func (v restrictedView) WriteUsageCSV(ctx context.Context, w io.Writer, query model.UsageQuery) error {
	query.Namespaces = v.scope.Namespaces
	return v.all.WriteUsageCSV(ctx, w, query)
}
