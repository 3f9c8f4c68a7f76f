package overload

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

// A sliding log frees capacity in the pattern in which it was spent. After a burst has filled it, lower priorities would
// take each burst of expiries at once, and leave the higher ones only a margin for the rest of the window. So while a log
// refuses, each priority is paced: only the fraction of its requests that the higher ones leave capacity for has the usual
// reserve. The others must leave a whole window of the higher priorities' demand.

// computePacingReserve returns what the next request of rank must leave of a sliding log, beyond the usual reserve.
func (c *Controller) computePacingReserve(rank int, limit *algorithm.Limit, now algorithm.Micros) float64 {
	higherDemand := c.sumDemandAbove(2 * rank)
	// Multiples of the golden ratio cover [0, 1) evenly, so the paced requests are spread evenly too.
	_, position := math.Modf(float64(c.requestCounts[rank]) * math.Phi)
	if higherDemand < minClassDemand || position*c.sumRankDemand(rank) < c.computeDemandAtLimit(limit, now)-higherDemand {
		return 0
	}
	return higherDemand * float64(limit.Window) / float64(c.decay)
}
