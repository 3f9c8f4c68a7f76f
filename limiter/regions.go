package limiter

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/counters"
	"github.com/weir-limiter/weir/limiter/internal/ruleset"
)

// SetRegionShares gives this region's fraction of the counters that are busy in several regions. It
// replaces the last map, and shares must not be changed afterwards. Other counters have their whole limit.
func (l *Limiter) SetRegionShares(shares map[uint64]float64) { l.counters.SetRegionShares(shares) }

// BusyCounter is a counter whose limit regions may have to divide. Demand and Used are the whole region's.
type BusyCounter struct {
	Counter uint64 `json:"counter"`
	Rule    string `json:"rule"`
	// Demand is this region's and Rate the worldwide limit's, both per second.
	Demand float64 `json:"demand"`
	Rate   float64 `json:"rate"`
	Used   float64 `json:"used"`
	Limit  float64 `json:"limit"`
	// Resets marks a fixed window, in which Used doesn't refill before its end.
	Resets bool `json:"resets,omitempty"`
	// AnchorDay is the day on which a billing month starts, or 0.
	AnchorDay int `json:"anchor_day,omitempty"`
}

// BusyCounters lists up to maxCount shared counters of rules that regions divide by demand, the busiest first.
func (l *Limiter) BusyCounters(maxCount int) []BusyCounter {
	var busy []BusyCounter
	l.counters.ForEachRegional(func(r *ruleset.Rule, k *counters.Counter, demand float64) {
		busy = append(busy, BusyCounter{
			Counter: k.ID.Key, Rule: r.Config.ID, Demand: demand, Rate: k.Limit.RefillIn(algorithm.Second),
			Used: k.Limit.Capacity - k.Balance(), Limit: k.Limit.Capacity, Resets: k.Limit.Kind == algorithm.FixedWindow,
			AnchorDay: k.Spec.AnchorDay,
		})
	})
	slices.SortFunc(busy, func(a, b BusyCounter) int { return cmp.Compare(b.Demand/b.Rate, a.Demand/a.Rate) })
	return busy[:min(maxCount, len(busy))]
}
