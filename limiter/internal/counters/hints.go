package counters

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// A worker without state of a counter has an initial budget for it, so each new worker would give a spent quota a little
// more. Workers therefore broadcast a hint for a counter that they find nearly empty. A worker with that hint has no
// initial budget for the counter.

// minHintRefill is the refill time below which a counter gets no hint: it would repay the overshoot in about the time
// that a hint takes to reach a large fleet.
const minHintRefill = 5 * algorithm.Second

func (k *Counter) hasLowBalanceHint() bool {
	return len(k.shard.lowBalanceHints) > 0 && k.shard.lowBalanceHints[k.ID.Key]
}

// updateLowBalanceHint takes a counter that has just had a reply, which supersedes a received hint. It reports whether
// to send one.
func (k *Counter) updateLowBalanceHint(t clock.Instant) (needsHint bool) {
	if k.hasLowBalanceHint() {
		delete(k.shard.lowBalanceHints, k.ID.Key)
		return false
	}
	if k.sync != nil && k.sync.hasSentHint || k.ComputeInitialBudget() == 0 {
		return false
	}
	if k.Balance() > storeproto.InitialBudgetFraction*k.Limit.Capacity || k.TimeUntilFull(t) < minHintRefill {
		return false
	}
	if k.sync != nil {
		k.sync.hasSentHint = true
	}
	return true
}

// AddLowBalanceHints keeps up to four times as many hints as the store does. A stale one costs a single wait.
func (table *Table) AddLowBalanceHints(keys []uint64) {
	for _, key := range keys {
		s := table.getShard(key)
		s.mu.Lock()
		if len(s.lowBalanceHints) >= 4*storeproto.MaxLowBalanceHints/len(table.shards) {
			s.lowBalanceHints = nil
		}
		setInMap(&s.lowBalanceHints, key, true)
		s.mu.Unlock()
	}
}
