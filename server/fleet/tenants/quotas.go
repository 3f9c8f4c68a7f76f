package tenants

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
)

// maxCandidates bounds the tenants whose counters one list reads, and so its load on workers and Redis.
const maxCandidates = 20 * protocol.MaxQuotaTenants

// Reporter reads quotas from the workers of all regions. It is safe for concurrent use.
type Reporter struct {
	Mirror *Mirror
	Rules  *ruleset.Publisher
	// ReadByRegion returns, for each region, the quotas of each of tenants.
	ReadByRegion func(ctx context.Context, tenants []string, tier string) (map[string][][]limiter.Quota, error)
	// SumUsage returns the cost that a rule has admitted for each tenant since a time.
	SumUsage func(ctx context.Context, ruleID string, since time.Time) (map[string]int64, error)
}

// GetQuotas returns one tenant's quotas. An empty tier is taken from the directory.
func (r *Reporter) GetQuotas(ctx context.Context, tenant, tier string) ([]limiter.Quota, error) {
	// A read also reports the reader's own usage to Redis, so the second one includes that of every worker asked.
	if _, err := r.ReadByRegion(ctx, []string{tenant}, tier); err != nil {
		return nil, err
	}
	quotas, err := r.readQuotas(ctx, []string{tenant}, tier)
	if err != nil {
		return nil, err
	}
	return quotas[0], nil
}

func (r *Reporter) readQuotas(ctx context.Context, tenants []string, tier string) ([][]limiter.Quota, error) {
	byRegion, err := r.ReadByRegion(ctx, tenants, tier)
	if err != nil {
		return nil, err
	}
	revision := r.Rules.Current()
	combined := make([][]limiter.Quota, len(tenants))
	for i := range combined {
		combined[i] = []limiter.Quota{}
		for _, quotas := range byRegion {
			combined[i] = model.MergeQuotas(combined[i], quotas[i], func(a, b limiter.Quota) limiter.Quota {
				return combineRegions(revision.FindRule(a.Rule), a, b)
			})
		}
	}
	return combined, nil
}

// combineRegions adds the usage of two regions, unless each of them has the whole limit.
func combineRegions(source *rule.Rule, a, b limiter.Quota) limiter.Quota {
	if source == nil || source.WithDefaults().Regions.Mode == rule.EachRegion {
		return model.SelectMoreUsed(a, b)
	}
	sum := limiter.Quota{Rule: a.Rule, Used: a.Used + b.Used, ResetSeconds: max(a.ResetSeconds, b.ResetSeconds), Degraded: a.Degraded || b.Degraded}
	if source.Regions.Shares != nil {
		sum.Limit = a.Limit + b.Limit
		sum.Remaining = a.Remaining + b.Remaining
		return sum
	}
	// A region's remainder is of the whole limit until the counter is divided, so the two don't add up.
	sum.Limit = a.Limit
	capacity := max(source.OverrideCapacity(rule.Override{Limit: a.Limit}), a.Remaining, b.Remaining)
	sum.Remaining = max(capacity-sum.Used, 0)
	return sum
}

// isLongQuota reports whether source, which may be nil, is enforced per tenant over an hour or more.
func isLongQuota(source *rule.Rule) bool {
	return source != nil && source.IsPerTenant() && cmp.Or(source.Action, rule.Reject) == rule.Reject &&
		source.Algorithm != rule.Concurrency && source.Window.Length() >= time.Hour
}

// ReadLongQuotas returns the quotas of tenants whose window is an hour or more, the most used first. It omits a rule
// with tiers for a tenant outside the directory, whose tier and so whose limit are unknown.
func (r *Reporter) ReadLongQuotas(ctx context.Context, tenants []string) ([]model.TenantQuota, error) {
	rows := []model.TenantQuota{}
	revision, d := r.Rules.Current(), r.Mirror.Current().Directory
	for batch := range slices.Chunk(tenants, protocol.MaxQuotaTenants) {
		quotas, err := r.readQuotas(ctx, batch, "")
		if err != nil {
			return nil, err
		}
		for i, tenant := range batch {
			for _, quota := range quotas[i] {
				if source := revision.FindRule(quota.Rule); isLongQuota(source) && (source.Tiers == nil || d.FindTenant(tenant) != nil) {
					rows = append(rows, model.TenantQuota{Tenant: tenant, Quota: quota})
				}
			}
		}
	}
	slices.SortFunc(rows, func(a, b model.TenantQuota) int {
		return cmp.Or(cmp.Compare(b.ComputeUsedPercent(), a.ComputeUsedPercent()), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Rule, b.Rule))
	})
	return rows, nil
}

// ListQuotas returns a page of the quotas that query selects. Recorded usage bounds each counter from above, so only
// the counters of the tenants that it does not rule out are read.
func (r *Reporter) ListQuotas(ctx context.Context, query model.QuotaQuery) (model.QuotaPage, error) {
	bounds, err := r.computeUpperBounds(ctx, query.MinUsedPercent)
	if err != nil {
		return model.QuotaPage{}, err
	}
	candidates := slices.SortedFunc(maps.Keys(bounds), func(a, b string) int { return cmp.Or(cmp.Compare(bounds[b], bounds[a]), cmp.Compare(a, b)) })
	rows, err := r.ReadLongQuotas(ctx, candidates[:min(len(candidates), maxCandidates)])
	rows = slices.DeleteFunc(rows, func(row model.TenantQuota) bool { return row.ComputeUsedPercent() < query.MinUsedPercent })
	rows = rows[min(query.Offset, len(rows)):]
	return model.QuotaPage{Quotas: rows[:min(query.Limit, len(rows))], More: len(rows) > query.Limit, Complete: len(candidates) <= maxCandidates}, err
}

// computeUpperBounds returns the tenants that may have used minPercent of a quota, with the most that each may have used.
func (r *Reporter) computeUpperBounds(ctx context.Context, minPercent float64) (map[string]float64, error) {
	bounds := map[string]float64{}
	d := r.Mirror.Current().Directory
	if d.CountTenants() <= protocol.MaxQuotaTenants { // one read covers them, even if their usage is not recorded yet
		for entry := range d.Tenants() {
			bounds[entry.ID] = 0
		}
	}
	rules := r.Rules.Current().Set.Rules
	for i := range rules {
		source := &rules[i]
		if !isLongQuota(source) {
			continue
		}
		lookback := 2 * source.Window.Length() // a sliding window also counts the previous one
		if source.Window.IsCalendar() {
			lookback = source.Window.Length() * 11 / 10 // covers 31 days, and a day of 25 hours
		}
		costs, err := r.SumUsage(ctx, source.ID, time.Now().Add(-lookback))
		if err != nil {
			return nil, err
		}
		overrideCapacities := findLowestOverrides(source)
		for tenant, cost := range costs {
			capacity := source.Capacity()
			if entry := d.FindTenant(tenant); entry != nil {
				if tier, hasLimit := source.Tiers[entry.Tier]; hasLimit {
					capacity = source.OverrideCapacity(tier.ToOverride(entry.Tier))
				}
			}
			capacity = min(capacity, cmp.Or(overrideCapacities[tenant], capacity), cmp.Or(overrideCapacities[""], capacity))
			if percent := 100 * float64(cost) / float64(max(capacity, 1)); tenant != "" && percent >= minPercent {
				bounds[tenant] = max(bounds[tenant], percent)
			}
		}
	}
	return bounds, nil
}

// findLowestOverrides returns the lowest capacity, at least 1, that an override gives each tenant that it names. The
// empty key stands for any tenant.
func findLowestOverrides(source *rule.Rule) map[string]int64 {
	capacities := map[string]int64{}
	for i := range source.CountOverrides() {
		override := source.GetOverride(i)
		if override.Match[rule.AttrKey] != nil || override.Match[rule.AttrUser] != nil || override.Match[rule.AttrIP] != nil {
			continue // it does not apply to a tenant as a whole
		}
		tenants := override.Match[rule.AttrTenant]
		if tenants == nil || slices.ContainsFunc(tenants, func(pattern string) bool { return strings.Contains(pattern, "*") }) {
			tenants = rule.Values{""}
		}
		capacity := max(source.OverrideCapacity(override), 1)
		for _, tenant := range tenants {
			capacities[tenant] = min(cmp.Or(capacities[tenant], capacity), capacity)
		}
	}
	return capacities
}
