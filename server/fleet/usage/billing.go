package usage

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// billingStep, as a query's Step, selects billing periods. The store does not know it.
	billingStep = -1
	// maxPeriodSeconds exceeds the longest billing period.
	maxPeriodSeconds = 32 * store.DayStep
)

// BillingCalendar finds the billing periods of tenants.
type BillingCalendar struct {
	// FindPeriod returns the billing period of a tenant, in a rule's time zone, that contains at.
	FindPeriod func(tenant, ruleID string, at time.Time) ruleset.Period
	// IsUTC says that every period starts at midnight UTC.
	IsUTC bool
}

// scanBillingPeriods sums each billing period that overlaps query's range in full, so that no row is a part of one.
func (r *Reader) scanBillingPeriods(ctx context.Context, query store.UsageQuery, visit func(store.UsageKey, int64) error) error {
	calendar := r.GetCalendar()
	widened := query
	widened.From = query.From - query.From%store.DayStep - maxPeriodSeconds
	widened.To += maxPeriodSeconds
	widened.SumTenants = false
	widened.Limit = math.MaxInt64
	widened.Offset = 0
	widened.Step = store.HourStep
	if calendar.IsUTC {
		widened.Step = store.DayStep
	}
	costs := map[store.UsageKey]int64{}
	err := r.store.ScanFleetUsage(ctx, widened, func(key store.UsageKey, cost int64) error {
		period := calendar.FindPeriod(key.Tenant, key.Rule, time.Unix(key.Hour, 0))
		key.Hour = period.Start
		if query.SumTenants {
			key = store.UsageKey{Rule: key.Rule, Unit: key.Unit}
		}
		if period.End > query.From && period.Start < query.To {
			costs[key] += cost
		}
		return nil
	})
	if err != nil {
		return err
	}
	keys := slices.SortedFunc(maps.Keys(costs), func(a, b store.UsageKey) int {
		return cmp.Or(cmp.Compare(a.Hour, b.Hour), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Region, b.Region),
			cmp.Compare(a.Unit, b.Unit), cmp.Compare(a.Attributes, b.Attributes))
	})
	keys = keys[min(query.Offset, int64(len(keys))):]
	for _, key := range keys[:min(query.Limit, int64(len(keys)))] {
		if err := visit(key, costs[key]); err != nil {
			return err
		}
	}
	return nil
}

// SumByTenant returns the cost that a rule has admitted for each tenant, from the hour that contains since.
func (r *Reader) SumByTenant(ctx context.Context, ruleID string, since time.Time) (map[string]int64, error) {
	query, err := buildStoreQuery(model.UsageQuery{From: since, Rule: ruleID, By: "total"}, time.Now())
	if err != nil {
		return nil, err
	}
	if err := r.compactor.RollUp(ctx); err != nil {
		return nil, err
	}
	costs := map[string]int64{}
	err = r.scanRows(ctx, query, func(row model.Usage) error {
		costs[row.Tenant] += row.Cost
		return nil
	})
	return costs, err
}
