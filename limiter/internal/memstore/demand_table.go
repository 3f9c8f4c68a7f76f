package memstore

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// demandTable is the fleet's demand on one counter at updatedAt, by class and tenant.
type demandTable struct {
	updatedAt algorithm.Micros
	entries   []storeproto.DemandEntry
}

// mergeDemandTable decays the stored table, adds request.DemandTable to it, and returns the result in that field.
func (s *Store) mergeDemandTable(request *storeproto.Counter, isRetry bool, now algorithm.Micros) {
	stored, _ := s.demandTables.get(request.ID, now)
	decayFactor := math.Exp(-float64(max(now-stored.updatedAt, 0)) / float64(request.DemandTableDecay))
	byID := map[uint64]storeproto.DemandEntry{}
	for _, entry := range stored.entries {
		entry.Demand *= decayFactor
		byID[entry.ID] = entry
	}
	if !isRetry {
		for _, entry := range request.DemandTable {
			entry.Demand += byID[entry.ID].Demand
			byID[entry.ID] = entry
		}
	}
	entries := slices.SortedFunc(maps.Values(byID), compareDemandEntries)
	entries = slices.DeleteFunc(entries, func(entry storeproto.DemandEntry) bool { return entry.Demand < storeproto.MinDemand })
	entries = entries[:min(len(entries), storeproto.MaxDemandEntries)]
	s.demandTables.set(request.ID, demandTable{now, entries}, now+storeproto.DemandTTLFactor*request.DemandTableDecay)
	request.DemandTable = append(request.DemandTable[:0], entries...)
}

// compareDemandEntries puts classes first, so that truncation never drops one, and then sorts by descending demand.
func compareDemandEntries(a, b storeproto.DemandEntry) int {
	if (a.Weight == 0) != (b.Weight == 0) {
		return cmp.Compare(a.Weight, b.Weight)
	}
	return cmp.Or(cmp.Compare(b.Demand, a.Demand), cmp.Compare(a.ID, b.ID))
}
