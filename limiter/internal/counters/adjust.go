package counters

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Adjust applies an operand of an Adjust operation to a counter that this worker holds, as the store does for a
// shared one. eventID 0 is no event in particular.
func (table *Table) Adjust(ref Ref, operand storeproto.Operand, eventID uint64, chargedAt algorithm.Micros) (result storeproto.Result) {
	t := table.config.Clock.Read()
	table.Update(ref, t, func(k *Counter) {
		delta := operand.Cost
		if operand.IsFailureRefund {
			total := k.shard.settlementStats[k.ID]
			delta = -k.Limit.CapRefund(&total, -delta, t.Now)
			if !k.shard.setSettlementStatLocked(k.ID, total) {
				delta = 0
			}
		}
		balanceBefore := k.Balance()
		if k.entry != nil || delta > 0 && k.ReserveEntry(t) {
			switch {
			case !k.Limit.Kind.UsesLog():
				k.adjustState(delta, chargedAt)
			case eventID == 0:
				k.getOrCreateLog().RefundNewest(-delta, t.Mono)
			default:
				k.getOrCreateLog().Adjust(eventID, delta, t.Mono)
			}
			k.Save(t)
		}
		result = storeproto.Result{Balance: k.Balance(), Applied: delta}
		if !operand.IsSlotRelease {
			return
		}
		result.Applied = balanceBefore - result.Balance
		if result.Applied != 0 {
			meanHoldTime := k.shard.settlementStats[k.ID]
			k.Limit.RecordHoldTime(&meanHoldTime, t.Now-chargedAt, t.Now)
			k.shard.setSettlementStatLocked(k.ID, meanHoldTime)
		}
	})
	return result
}

func (k *Counter) adjustState(delta float64, chargedAt algorithm.Micros) {
	k.Limit.Adjust(&k.state, delta, chargedAt)
	if k.retained != nil {
		k.retained.Adjust(&k.Limit, delta, chargedAt)
	}
}

// setSettlementStatLocked reports false if id has no statistic yet and the shard has as many as it may have counters.
func (s *shard) setSettlementStatLocked(id hashtable.ID, stat algorithm.SettlementStat) bool {
	if _, exists := s.settlementStats[id]; !exists && len(s.settlementStats) >= s.table.maxKeysPerShard {
		return false
	}
	setInMap(&s.settlementStats, id, stat)
	return true
}
