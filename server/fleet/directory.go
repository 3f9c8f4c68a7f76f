package fleet

import (
	"context"
	"slices"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/fleet/tenants"
	"github.com/weir-limiter/weir/server/fleet/usage"
)

// Directory returns this server's copy of the tenants and keys. Refreshing it sends the changes to the workers.
func (h *Hub) Directory() *tenants.Mirror { return h.directory }

// WaitForDirectory is [workers.Registry.WaitForDirectory].
func (h *Hub) WaitForDirectory(ctx context.Context, number int64) {
	h.registry.WaitForDirectory(ctx, number)
}

// Quotas returns the reader of tenants' quotas.
func (h *Hub) Quotas() *tenants.Reporter {
	return &tenants.Reporter{Mirror: h.directory, Rules: &h.rules, ReadByRegion: h.dispatcher.ReadTenantQuotas, SumUsage: h.usage.SumByTenant}
}

// getBillingCalendar uses the current anchors and time zones, also for past periods.
func (h *Hub) getBillingCalendar() usage.BillingCalendar {
	revision, d := h.rules.Current(), h.directory.Current().Directory
	hasZone := func(r rule.Rule) bool { return r.Timezone != "" && r.Timezone != "UTC" }
	return usage.BillingCalendar{
		IsUTC: revision == nil || !slices.ContainsFunc(revision.Set.Rules, hasZone),
		FindPeriod: func(tenant, ruleID string, at time.Time) ruleset.Period {
			billing := rule.Rule{Algorithm: rule.FixedWindow, Window: rule.BillingMonth}
			if source := revision.FindRule(ruleID); source != nil {
				billing.Timezone = source.Timezone
			}
			return ruleset.FindPeriod(&billing, at, d.GetAnchorDay(tenant))
		},
	}
}

// HasTenant reports whether the directory has a tenant with that id.
func (v View) HasTenant(id string) bool {
	return v.hub.directory.Current().Directory.FindTenant(id) != nil
}
