package overload

import (
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

func TestClassify_Reserve(t *testing.T) {
	type byRank = [rankCount]float64
	for _, test := range []struct {
		name             string
		kind             algorithm.Kind
		date             algorithm.Micros
		isRefusing       bool
		demand, expected byRank
	}{
		{name: "under the limit", demand: byRank{50, 100, 100, 50}},
		{name: "one priority alone", demand: byRank{0, 0, 0, 3000}},
		{name: "margins add up", demand: byRank{0, 120, 240, 300}, expected: byRank{0, 0, 120, 360}},
		{name: "each margin is capped", demand: byRank{900, 900, 900, 900}, expected: byRank{0, 250, 500, 750}},
		{name: "refusing adds 1% per class", isRefusing: true, demand: byRank{0, 120, 240, 300}, expected: byRank{0, 0, 140, 400}},
		{name: "log margins are 3%", kind: algorithm.SlidingLog, demand: byRank{0, 120, 240, 300}, expected: byRank{0, 0, 30, 60}},
		{name: "slots without refusals", kind: algorithm.Concurrency, demand: byRank{0, 900, 900, 900}},
		{name: "slots with refusals", kind: algorithm.Concurrency, isRefusing: true, demand: byRank{0, 5, 0, 5}, expected: byRank{0, 0, 5, 5}},
		{
			name: "fixed window with two decay constants left", kind: algorithm.FixedWindow, date: 400 * algorithm.Millisecond,
			demand: byRank{0, 100, 0, 900}, expected: byRank{0, 0, 2*100 + 50, 2*100 + 50},
		},
		{
			name: "fixed window about to end", kind: algorithm.FixedWindow, date: 997 * algorithm.Millisecond,
			demand: byRank{0, 100, 0, 900}, expected: byRank{0, 0, 1 + 5, 1 + 5},
		},
		{name: "a request fits a full window", kind: algorithm.FixedWindow, demand: byRank{0, 900, 0, 0}, expected: byRank{0, 0, 999, 999}},
		{name: "a sliding window's marginal rank has no reserve", kind: algorithm.SlidingWindow, demand: byRank{0, 100, 400, 100}, expected: byRank{-110, -110, -10, 240}},
	} {
		t.Run(test.name, func(t *testing.T) {
			limit := newLimit(test.kind)
			c := New(limit, 0)
			for rank, count := range test.demand {
				c.addDemand(rank, 0, 0, count)
			}
			if test.isRefusing {
				c.refusedAt = 0
			}
			c.updateReserveOffset(limit, test.date)
			for rank, expected := range test.expected {
				request := newRequest(rank, 0)
				c.Classify(request, limit, test.date, 0)
				expectNear(t, fmt.Sprintf("Reserve of rank %d", rank), request.Reserve, expected)
			}
		})
	}
}

func TestComputeReserve_OverShareIgnoresOwnDemand(t *testing.T) {
	limit := newLimit(algorithm.Bucket)
	c := New(limit, 0)
	c.addDemand(normal, 1, 1, 900)
	expectNear(t, "reserve of a single tenant", c.computeReserve(2*normal+1, 900, limit, 0, false), 0)
	c.addDemand(normal, 2, 1, 120)
	expectNear(t, "reserve beside a second tenant", c.computeReserve(2*normal+1, 900, limit, 0, false), 120)
	expectNear(t, "target balance", c.computeTargetBalance(normal, limit, 0), (20+120+30)/2)
}

func TestComputeSlotMargin_ByUtilization(t *testing.T) {
	limit := &algorithm.Limit{Kind: algorithm.Concurrency, Amount: 40, Capacity: 40, Window: algorithm.Second}
	c := New(limit, 0)
	c.SetMeanHoldTime(c.decay) // the demand is then the number of slots that it needs
	for demand, expected := range map[float64]float64{0: 0, 0.4: 2, 4: 3, 12: 6, 20: 9, 36: 10, 40: 10, 400: 10} {
		expectNear(t, fmt.Sprintf("margin for a demand of %g slots", demand), c.computeSlotMargin(demand, limit), expected)
	}
}
