package stats

import (
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
)

// unitUsage sums the charges of rules with a unit. Its keys have no Hour. It is separate from usageTable, whose
// entries would otherwise be larger for every rule.
type unitUsage map[protocol.UsageKey]*int64

func (u *unitUsage) addCharge(tenant string, outcome *limiter.Outcome, charge int64) {
	key := protocol.UsageKey{Tenant: tenant, Rule: outcome.Rule.ID, Unit: outcome.Rule.Unit, Attributes: outcome.Attributes}
	if sum := (*u)[key]; sum != nil {
		*sum = protocol.AddCost(*sum, charge)
		return
	}
	if *u == nil {
		*u = unitUsage{}
	}
	key.Tenant = strings.Clone(tenant) // the request's buffer is reused
	(*u)[key] = new(charge)
}

func (u unitUsage) appendRows(rows []protocol.UsageRow, hour int64) []protocol.UsageRow {
	for key, sum := range u {
		key.Hour = hour
		key.Tenant = protocol.StorableName(key.Tenant)
		key.Attributes = protocol.StorableName(key.Attributes)
		rows = append(rows, protocol.UsageRow{UsageKey: key, Cost: *sum})
	}
	return rows
}
