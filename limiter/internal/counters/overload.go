package counters

import (
	"cmp"

	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/overload"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
)

// minControlledUsage is the used part of its capacity at which a counter gets an overload controller. That leaves the
// controller most of the balance to measure demand in, and a rule with millions of subjects pays only for the busy ones.
const minControlledUsage = 0.125

func (k *Counter) getController() *overload.Controller {
	if k.sync == nil {
		return nil
	}
	return k.sync.overload
}

// Classify sets the reserve that claim must leave to higher priorities and to tenants within their share.
func (k *Counter) Classify(claim *Claim, t clock.Instant) {
	request := &claim.Overload
	*request = overload.Request{Rank: request.Rank, Tenant: request.Tenant, Weight: request.Weight, Cost: claim.Required}
	controller := k.getController()
	if controller == nil {
		return
	}
	if controller.IsUpdateDue(t.Mono) {
		balance := k.Balance()
		if k.sync.isFresh(t) {
			balance = k.sync.syncedBalance // the replica has the refill since, but not what other workers spent of it
		}
		controller.SetMeanHoldTime(cmp.Or(k.Spec.GetMeanHoldTime(), k.Limit.Window)) // an unsettled slot lasts its lease
		controller.Update(&k.Limit, balance, t.Now, t.Mono)
	}
	controller.Classify(request, &k.Limit, t.Now, t.Mono)
}

// RecordDemand counts claim in k's controller, and starts one if k has become busy. balance is the latest known one.
// If needsName is set, the caller must call SetTenantName.
func (k *Counter) RecordDemand(claim *Claim, balance float64, isRefused bool, t clock.Instant) (needsName bool) {
	if k.getController() == nil {
		// A global rule's shares are shown in the console, so they are always measured.
		isAlwaysControlled := claim.Rule.ShareWeights != nil && len(claim.Rule.Per) == 0
		isBusy := balance-claim.Required <= (1-minControlledUsage)*k.Limit.Capacity
		if !isAlwaysControlled && !isBusy || !k.track(claim.Rule, t) {
			return false
		}
		k.sync.overload = overload.New(&k.Limit, t.Mono)
	}
	k.sync.rule = claim.Rule
	hasName := k.sync.overload.Record(&claim.Overload, isRefused, t.Mono)
	if k.Spec.IsShared {
		k.scheduleReport(false)
	}
	return !hasName
}

// SetTenantName gives claim's tenant the name that ForEachShare reports.
func (k *Counter) SetTenantName(claim *Claim, name []byte) {
	k.sync.overload.SetTenantName(&claim.Overload, name)
}

// GetLoadFactor returns the fleet's demand as a multiple of the limit, or 0 if it isn't measured.
func (k *Counter) GetLoadFactor() float64 {
	if controller := k.getController(); controller != nil {
		return controller.LoadFactor(&k.Limit)
	}
	return 0
}

// ForEachShare visits the maxPerCounter tenants with the most demand on each counter that shares.
func (table *Table) ForEachShare(maxPerCounter int, visit func(*ruleset.Rule, overload.TenantShare)) {
	t := table.config.Clock.Read()
	table.forEachShard(func(s *shard) {
		for _, state := range s.syncStates {
			if state.overload == nil || state.rule == nil {
				continue
			}
			for _, share := range state.overload.ListShares(maxPerCounter, t.Mono) {
				visit(state.rule, share)
			}
		}
	})
}
