package overload

import (
	"math"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

func TestComputePacingReserve_PacedFraction(t *testing.T) {
	const requestCount = 1000
	type byRank = [rankCount]float64
	// The limit serves a demand of 300.
	for name, test := range map[string]struct{ demand, expected byRank }{
		"one priority alone":             {byRank{0, 0, 900, 0}, byRank{1, 1, 1, 0}},
		"the marginal priority is paced": {byRank{0, 100, 400, 400}, byRank{1, 1, 0.5, 0}},
		"the lower ones get nothing":     {byRank{100, 400, 400, 400}, byRank{1, 0.5, 0, 0}},
	} {
		limit := newLimit(algorithm.SlidingLog)
		c := New(limit, 0)
		for rank, count := range test.demand {
			c.addDemand(rank, 0, 0, count)
		}
		for rank, expected := range test.expected {
			pacedCount := 0.0
			for c.requestCounts[rank] = 0; c.requestCounts[rank] < requestCount; c.requestCounts[rank]++ {
				if c.computePacingReserve(rank, limit, 0) == 0 {
					pacedCount++
				}
			}
			if actual := pacedCount / requestCount; math.Abs(actual-expected) > 0.005 {
				t.Errorf("%s: the fraction of rank %d without a pacing reserve = %v, expected %v", name, rank, actual, expected)
			}
		}
	}
}
