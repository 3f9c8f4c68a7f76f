package counters

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// SetRegionShares sets this region's fraction of each counter, by its key, that is busy in several regions. The caller
// must not change shares afterwards.
func (table *Table) SetRegionShares(shares map[uint64]float64) {
	if len(shares) == 0 {
		table.regionShares.Store(nil)
	} else {
		table.regionShares.Store(&shares)
	}
}

// ApplyRegionShare scales k.Limit to this region's share, which always holds one request of the given cost. It needs no lock.
func (k *Counter) ApplyRegionShare(cost float64) {
	const minShare = 1e-6 // keeps the refill rate above 0
	shares := k.shard.table.regionShares.Load()
	if shares == nil {
		return
	}
	if share, isDivided := (*shares)[k.ID.Key]; isDivided && share < 1 {
		k.Limit = k.Limit.Scale(max(share, minShare), min(cost, k.Limit.Capacity))
	}
}

// MarkBusy has ForEachRegional visit a counter of rule for the next few seconds.
func (table *Table) MarkBusy(rule *ruleset.Rule, id hashtable.ID, t clock.Instant) {
	specs := rule.GetOwnVariant().Subcounters
	if len(specs) == 0 {
		return
	}
	ref := Ref{ID: id, Spec: specs[0], Limit: specs[0].Limit}
	table.Update(ref, t, func(k *Counter) { k.track(rule, t) })
}

// ForEachRegional visits each busy, shared counter of a rule that regions divide by demand, under its shard's lock.
// demand is this region's, per second.
func (table *Table) ForEachRegional(visit func(rule *ruleset.Rule, k *Counter, demand float64)) {
	var k Counter
	table.forEachShard(func(s *shard) {
		for id, state := range s.syncStates {
			if state.rule == nil || !state.rule.IsRegional || !state.spec.IsShared {
				continue
			}
			t := table.config.Clock.Read()
			s.loadEntryLocked(&k, s.entries.Find(id), t)
			rate := state.fleetDemand / float64(storeproto.DemandDecay)
			if !state.isSteady || t.Mono-state.reportedAt > 2*storeproto.DemandDecay {
				// Infrequent reports say little of the present, so this worker's own rate stands for each worker's.
				rate = state.estimateLocalRate(t) * max(k.getReach(), 1)
			}
			visit(state.rule, &k, rate*float64(algorithm.Second))
		}
	})
}
