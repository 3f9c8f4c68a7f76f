package workers

import (
	"maps"
	"slices"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/model"
)

type concurrencyKey struct{ region, rule string }

// concurrencyTable merges workers' readings. The workers of a region have one limit.
type concurrencyTable map[concurrencyKey]protocol.ConcurrencyReading

func (t concurrencyTable) add(region string, readings []protocol.ConcurrencyReading) {
	for _, reading := range readings {
		key := concurrencyKey{region, protocol.StorableName(reading.Rule)}
		sum := t[key]
		sum.Rule = key.rule
		sum.Limit = max(sum.Limit, reading.Limit)
		sum.AddCounts(&reading)
		t[key] = sum
	}
}

func (t concurrencyTable) groupByRegion() map[string][]protocol.ConcurrencyReading {
	groups := map[string][]protocol.ConcurrencyReading{}
	for key, reading := range t {
		groups[key.region] = append(groups[key.region], reading)
	}
	return groups
}

func (t concurrencyTable) sumRegions() (all []model.RuleConcurrency) {
	byRule := map[string]protocol.ConcurrencyReading{}
	for key, reading := range t {
		sum := byRule[key.rule]
		sum.Limit += reading.Limit
		sum.AddCounts(&reading)
		byRule[key.rule] = sum
	}
	for _, id := range slices.Sorted(maps.Keys(byRule)) {
		sum := byRule[id]
		all = append(all, model.RuleConcurrency{
			Rule: id, Limit: sum.Limit, InFlight: sum.InFlight, Waiting: sum.Waiting,
			LatencySeconds:   sum.LatencySeconds / float64(max(sum.Succeeded, 1)),
			QueueWaitSeconds: sum.WaitSeconds / float64(max(sum.Dequeued, 1)),
		})
	}
	return all
}

func (r *Registry) collectLocalConcurrency() concurrencyTable {
	table := concurrencyTable{}
	for _, conn := range r.listConns() {
		conn.mu.Lock()
		table.add(conn.region, conn.concurrency)
		conn.mu.Unlock()
	}
	return table
}

// ListConcurrency returns the last second of each busy rule that adapts, shares slots or queues, in the order of their ids.
func (r *Registry) ListConcurrency() []model.RuleConcurrency {
	table := r.collectLocalConcurrency()
	for _, list := range r.listPeers() {
		for region, readings := range list.Concurrency {
			table.add(region, readings)
		}
	}
	return table.sumRegions()
}
