package workers

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

type shareKey struct {
	region, rule, tenant string
	priority             rule.Priority
}

// shareTable merges workers' reports. Each reports for its whole region, so the highest demand is the most recent.
type shareTable map[shareKey]model.TenantShare

func (t shareTable) add(region string, share model.TenantShare) {
	key := shareKey{region, share.Rule, share.Tenant, share.Priority}
	if share.Demand >= t[key].Demand {
		t[key] = share
	}
}

func (t shareTable) groupByRegion() map[string][]model.TenantShare {
	groups := map[string][]model.TenantShare{}
	for key, share := range t {
		groups[key.region] = append(groups[key.region], share)
	}
	return groups
}

func (r *Registry) collectLocalShares() shareTable {
	table := shareTable{}
	for _, conn := range r.listConns() {
		for _, s := range conn.getShares() {
			table.add(conn.region, model.TenantShare{Rule: s.Rule, Tenant: s.Tenant, Priority: s.Priority, Weight: s.Weight, Demand: s.Demand, Share: s.Share})
		}
	}
	return table
}

// ListShares returns the busiest tenants of the last second, summed over regions. An empty ruleID selects all rules.
func (r *Registry) ListShares(ruleID string) []model.TenantShare {
	regional := r.collectLocalShares()
	for _, list := range r.listPeers() {
		for region, shares := range list.Shares {
			for _, share := range shares {
				regional.add(region, share)
			}
		}
	}
	worldwide := shareTable{}
	for key, share := range regional {
		if ruleID != "" && key.rule != ruleID {
			continue
		}
		key.region = ""
		share.Demand += worldwide[key].Demand
		share.Share += worldwide[key].Share
		worldwide[key] = share
	}
	shares := slices.AppendSeq([]model.TenantShare{}, maps.Values(worldwide))
	slices.SortFunc(shares, func(a, b model.TenantShare) int {
		return cmp.Or(strings.Compare(a.Rule, b.Rule), cmp.Compare(b.Demand, a.Demand), strings.Compare(a.Tenant, b.Tenant))
	})
	return shares
}
