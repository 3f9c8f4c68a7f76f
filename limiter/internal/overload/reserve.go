package overload

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

// The reserve of a class is a margin for the classes above it: for each of them, its demand over one decay constant,
// capped at a fraction of the capacity. In a bucket that costs no throughput, because a bucket that is not full
// refills at the same rate at any balance.
const (
	// maxMarginFraction caps the margin for one class. With three priorities above it, the lowest still has a
	// quarter of the capacity.
	maxMarginFraction = 0.25
	// maxLogMarginFraction is that cap for logs and slots, whose reserve is capacity that stays unused: three
	// priorities waste at most 9%. Slots get more where slotLossProbability requires it.
	maxLogMarginFraction = 0.03
	// slotLossProbability is the part of a higher class's requests that may find no free slot. Each halving costs one
	// more idle slot if that class needs half of the limit, and less if it needs less.
	slotLossProbability = 0.002
	// maxReserveFraction caps the sum of the margins, so that every class fits a nearly full counter.
	maxReserveFraction = 0.9
	// minReserveStep is the fraction of a bucket that each class leaves for the one above while it refuses, even if
	// that has no demand. It admits the first requests of a higher class, before any report shows them.
	minReserveStep = 0.01
	// minClassDemand is the count below which a class gets no margin: one request, 2.3 decay constants ago.
	minClassDemand = 0.1
	// finalMarginFraction is the part of its margin that a fixed window keeps to its end. What it keeps is lost, but
	// with none, all classes would compete for the last units. Empirical.
	finalMarginFraction = 0.1
	// satisfiedMarginFraction scales the margin that heavy tenants leave to satisfied ones. It must be below 1/2, the
	// position of the target balance between the two reserves of a rank, or it would refuse requests within the share.
	satisfiedMarginFraction = 0.33
	// offsetFactor allows for the balance of a sliding window, which averages slightly above its target. Empirical.
	offsetFactor = 1.1
)

// computeReserve returns the reserve of class. tenantDemand is that of the requesting tenant: an over-share class
// keeps no margin for that tenant's own requests in the class above.
func (c *Controller) computeReserve(class int, tenantDemand float64, limit *algorithm.Limit, date algorithm.Micros, isRefusing bool) float64 {
	maxMargin := maxMarginFraction * limit.Capacity
	if limit.Kind.UsesLog() {
		maxMargin = max(maxLogMarginFraction*limit.Capacity, 1)
	}
	var margin, higherDemand float64
	for higher := range class {
		classDemand := c.classes[higher].fleet()
		if classDemand < minClassDemand {
			continue
		}
		competingDemand := classDemand
		if isSameRank := higher == class-1 && class%2 == 1; isSameRank {
			competingDemand = min(classDemand, classDemand+c.classes[class].fleet()-tenantDemand)
		}
		if competingDemand >= minClassDemand {
			higherDemand += classDemand
			classMargin := min(competingDemand, maxMargin)
			if isCritical := higher < 2; limit.Kind == algorithm.Concurrency && !isCritical { // critical needs no free slot
				classMargin = max(classMargin, c.computeSlotMargin(higherDemand, limit))
			}
			margin += classMargin
		}
	}
	if limit.Kind == algorithm.FixedWindow {
		// The projected demand already protects the higher classes, so half the margin covers its variance.
		return c.computeFixedWindowReserve(higherDemand, margin/2, limit, date)
	}
	if isRefusing {
		margin += computeMinReserve(class, limit)
	}
	return min(margin, maxReserveFraction*limit.Capacity) - c.reserveOffset
}

// computeSlotMargin returns how many slots of a concurrency limit to keep free for the classes with the given demand.
//
// A lower class stops taking slots when the margin is all that is free. From there only a higher class takes one, and any
// holder releases one. By Little's law the ratio of those rates is the higher classes' utilization, so each further slot
// is in use with that much lower a probability (trunk reservation).
func (c *Controller) computeSlotMargin(demand float64, limit *algorithm.Limit) float64 {
	maxMargin := math.Floor(maxMarginFraction * limit.Capacity)
	utilization := demand / float64(c.decay) * float64(c.meanHoldTime) / limit.Capacity
	if utilization >= 1 {
		return maxMargin
	}
	return min(math.Ceil(math.Log(slotLossProbability)/math.Log(utilization)), maxMargin)
}

// computeSatisfiedReserve returns what a tenant whose demand exceeds its share leaves, even for requests within that
// share, to the tenants whose demand is below theirs.
func (c *Controller) computeSatisfiedReserve(rank int, limit *algorithm.Limit, date algorithm.Micros) float64 {
	margin := min(c.satisfiedDemand[rank], maxMarginFraction*limit.Capacity) * satisfiedMarginFraction
	if limit.Kind == algorithm.FixedWindow {
		return c.computeFixedWindowReserve(c.satisfiedDemand[rank], margin, limit, date)
	}
	return margin
}

// computeFixedWindowReserve projects protectedDemand to the end of the window, since a fixed window has no refill.
// The margin shrinks over the last decay constant, because an unused balance is lost at the boundary.
func (c *Controller) computeFixedWindowReserve(protectedDemand, margin float64, limit *algorithm.Limit, date algorithm.Micros) float64 {
	decaysLeft := float64(limit.TimeLeftInWindow(date)) / float64(c.decay)
	return protectedDemand*decaysLeft + margin*max(min(decaysLeft, 1), finalMarginFraction)
}

// MinReserve returns the reserve that a classified request has at least, once the counter refuses.
func MinReserve(request *Request, limit *algorithm.Limit) float64 {
	return computeMinReserve(request.class(), limit)
}

// computeMinReserve leaves nothing for classes 0 and 1, because critical requests are admitted at any balance.
func computeMinReserve(class int, limit *algorithm.Limit) float64 {
	if limit.Kind != algorithm.Bucket {
		return 0
	}
	return float64(max(class-2, 0)) * minReserveStep * limit.Capacity
}

// computeTargetBalance returns the balance at which rank admits exactly the requests within their tenants' shares:
// midway between the reserves of its two classes.
func (c *Controller) computeTargetBalance(rank int, limit *algorithm.Limit, date algorithm.Micros) float64 {
	withinShareReserve := c.computeReserve(2*rank, 0, limit, date, true)
	maxTenantDemand := 0.0
	for i := range c.flows.entries {
		if f := &c.flows.entries[i]; f.rank() == rank {
			maxTenantDemand = max(maxTenantDemand, f.fleet())
		}
	}
	if maxTenantDemand == 0 {
		return withinShareReserve
	}
	return (withinShareReserve + c.computeReserve(2*rank+1, maxTenantDemand, limit, date, true)) / 2
}

// updateReserveOffset shifts a sliding window's reserves down until the marginal rank has none. Unlike a bucket, a
// sliding window loses its unused balance in every window. Higher ranks get a negative reserve instead.
func (c *Controller) updateReserveOffset(limit *algorithm.Limit, date algorithm.Micros) {
	c.reserveOffset = 0
	if limit.Kind != algorithm.SlidingWindow {
		return
	}
	for rank := range rankCount {
		if c.sumDemandAbove(2*rank+2) > limit.RefillIn(c.decay) {
			c.reserveOffset = offsetFactor * c.computeTargetBalance(rank, limit, date)
			return
		}
	}
}
