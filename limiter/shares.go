package limiter

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/overload"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/rule"
)

// These bound the size of a status report.
const maxSharesPerCounter, maxShares = 20, 200

// TenantShare is one tenant's position on a rule that shares. Demand and Share are per second, across the fleet.
type TenantShare struct {
	Rule     string        `json:"rule"`
	Tenant   string        `json:"tenant"`
	Priority rule.Priority `json:"priority"`
	Weight   float64       `json:"weight"`
	Demand   float64       `json:"demand"`
	Share    float64       `json:"share"`
}

// Shares lists the tenants with the most demand on the rules that share, of those this worker serves.
func (l *Limiter) Shares() []TenantShare {
	var shares []TenantShare
	addShare := func(ruleID string, share overload.TenantShare) {
		shares = append(shares, TenantShare{
			Rule: ruleID, Tenant: share.Name, Priority: rule.Priorities[share.Rank],
			Weight: share.Weight, Demand: share.Demand, Share: share.Share,
		})
	}
	l.counters.ForEachShare(maxSharesPerCounter, func(r *ruleset.Rule, share overload.TenantShare) { addShare(r.Config.ID, share) })
	l.pools.ForEachShare(maxSharesPerCounter, l.clock.Read().Mono, addShare)
	slices.SortFunc(shares, func(a, b TenantShare) int { return cmp.Compare(b.Demand, a.Demand) })
	return shares[:min(maxShares, len(shares))]
}
