package slots

import (
	"cmp"
	"math"
	"slices"
)

const (
	// minDemandTime is the shortest time constant of a rate, in seconds. It spans six reports of each worker.
	minDemandTime = 0.5
	// demandHoldTimes is that time constant in hold times. A flow that needs n slots is then measured from 3n requests.
	demandHoldTimes = 3
	// minHoldSmoothing is the shortest time constant of the hold time. The estimate feeds back into the backend's queue,
	// so lag makes it oscillate: with 100 simulated workers, goodput is 95% at this value and 80% at 0.6.
	minHoldSmoothing = 0.05
	// minThroughputSmoothing is the shortest time constant of the throughput: four reports of each worker.
	minThroughputSmoothing = 0.3
	// feedbackTime is the shortest time in which the fleet corrects its number in flight. The loop has a delay of about
	// 0.13 s, and doesn't overshoot if it takes e times as long.
	feedbackTime = 0.35
	// burstDeviations and burstSlots bound a flow that is within its part. A Poisson number with the mean n exceeds
	// n + 5*sqrt(n) + 4 with a probability below one in a million.
	burstDeviations, burstSlots = 5, 4
	// reserveDeviations is the margin that a fixed limit, which can't be exceeded, keeps free for such a flow. About 1%
	// of its requests then find no slot.
	reserveDeviations = 3
	// minCompetingSlots is the demand below which other flows get no margin, and are not the reason for a refusal.
	minCompetingSlots = 0.02
)

// estimate is what a pool knows of the whole fleet.
type estimate struct {
	// inFlight, admittedRate and completedRate are smoothed. The rates are of work.
	inFlight, admittedRate, completedRate float64
	// throughput is completedRate, smoothed over a longer time.
	throughput float64
	// holdTime is that of one unit of work. It is 0 until a slot has been held.
	holdTime float64
	// isProtected says that a priority, with those above it, needs less than the limit.
	isProtected [rankCount]bool
}

func (e *estimate) getDemandTime() float64 { return max(minDemandTime, demandHoldTimes*e.holdTime) }

func (e *estimate) computeDemandWeight(elapsed float64) float64 {
	return 1 - math.Exp(-elapsed/e.getDemandTime())
}

// update derives the hold time by Little's law, which unlike a mean of latencies also sees requests that never end.
// Admissions measure the rate while the number in flight rises, and completions while it falls.
func (e *estimate) update(observed *observations, elapsed float64) {
	weight := 1 - math.Exp(-elapsed/max(minHoldSmoothing, e.holdTime*3/4))
	e.inFlight += weight * (observed.SlotTime/elapsed - e.inFlight)
	e.admittedRate += weight * (observed.admittedWork/elapsed - e.admittedRate)
	e.completedRate += weight * (observed.completedWork/elapsed - e.completedRate)
	e.throughput += (1 - math.Exp(-elapsed/max(minThroughputSmoothing, e.holdTime))) * (observed.completedWork/elapsed - e.throughput)
	if rate := max(e.admittedRate, e.completedRate); rate > 0 && observed.SlotTime > 0 {
		// The bound keeps a rate that has decayed to nearly 0 from giving a time longer than any request has taken.
		e.holdTime = min(e.inFlight/rate, e.holdTime+2*elapsed+observed.SlotTime/max(observed.completedWork, 1))
	}
}

// computeDampedHoldTime returns the hold time by which an overloaded fleet converts rates to slots.
//
// Workers that have a fraction of a slot each admit, together, the rate limit/holdTime, which is throughput *
// limit/inFlight. That corrects inFlight within one hold time. If reports take longer, it overshoots, and the backend
// alternates between a long queue and idleness. An exponent below 1 on the ratio spreads the correction over feedbackTime.
func (e *estimate) computeDampedHoldTime(limit float64) float64 {
	if e.holdTime >= feedbackTime || e.inFlight == 0 || e.throughput == 0 {
		return e.holdTime
	}
	rate := e.throughput * math.Pow(limit/e.inFlight, e.holdTime/feedbackTime)
	// A larger error is no oscillation, but a new limit or the start of an overload.
	return min(max(limit/rate, e.holdTime/1.5), 2*e.holdTime)
}

// allocation is the progress of allocateLocked, in slots.
type allocation struct {
	// remaining is what is left of the limit, and rankSlots what was left for the current priority.
	remaining, rankSlots float64
	// holdTime converts rates to slots.
	holdTime float64
	// satisfiedDemand is that of the flows so far that got all of it, and pendingDemand that of the flows to come.
	satisfiedDemand, pendingDemand float64
}

// allocateLocked gives each priority what the higher ones leave of the limit, and divides that between its flows by
// weighted max-min fairness: in ascending order of demand per weight, a flow that needs less than its part of the
// remainder is satisfied and removed.
func (p *Pool) allocateLocked() {
	p.flows.selectTracked(p.estimate.getDemandTime())
	a := allocation{remaining: p.limit, holdTime: p.estimate.holdTime}
	total := p.flows.sumDemand()
	if p.config.IsAdaptive && total.remote > 0 && p.exchange.remoteRatio < 0 && total.getFleetRate()*a.holdTime >= p.limit {
		a.holdTime = p.estimate.computeDampedHoldTime(p.limit)
	}
	a.pendingDemand = total.getFleetRate() * a.holdTime
	var buffer [maxTrackedFlows + 1]*flow
	for rank := range rankCount {
		flows := p.flows.appendRank(buffer[:0], rank)
		slices.SortStableFunc(flows, func(a, b *flow) int { return cmp.Compare(a.getFleetRate()*b.weight, b.getFleetRate()*a.weight) })
		totalWeight := 0.0
		for _, f := range flows {
			totalWeight += f.weight
		}
		a.rankSlots = a.remaining
		p.estimate.isProtected[rank] = true
		for _, f := range flows {
			part := a.remaining * min(f.weight/totalWeight, 1)
			a.remaining = max(a.remaining-p.allocateFlowLocked(f, part, &a), 0)
			totalWeight -= f.weight
			p.estimate.isProtected[rank] = p.estimate.isProtected[rank] && !f.isLimited
		}
	}
}

// allocateFlowLocked gives f up to part slots, and returns what it takes.
func (p *Pool) allocateFlowLocked(f *flow, part float64, a *allocation) (taken float64) {
	localDemand, fleetDemand := f.local*a.holdTime, f.getFleetRate()*a.holdTime
	a.pendingDemand -= fleetDemand
	// A flow that others yield to gets the benefit of the error in its demand, which is about a square root.
	hasPrecedence := a.pendingDemand >= 1
	f.isLimited = fleetDemand >= part && (!hasPrecedence || fleetDemand >= part+math.Sqrt(part))
	f.overdraft = 0
	f.part = part
	previousDemand := a.satisfiedDemand
	if !f.isLimited {
		a.satisfiedDemand += fleetDemand
	}
	switch {
	case !f.isLimited:
		f.refusal = Full
	case a.rankSlots-part > minCompetingSlots:
		f.refusal = OverShare
	case p.limit-a.rankSlots > minCompetingSlots:
		f.refusal = Shed
	default:
		f.refusal = Full
	}
	if !p.config.IsAdaptive && f.refusal == Full {
		f.isLimited = false
		f.slots = math.Inf(1)
		if fleetDemand < minCompetingSlots {
			return 0
		}
		// The variances of the satisfied flows add up, so they share one margin.
		margin := reserveDeviations * (math.Sqrt(a.satisfiedDemand) - math.Sqrt(previousDemand))
		return fleetDemand + min(margin, a.remaining/2)
	}

	localFraction := 1.0
	if f.remote > 0 {
		localFraction = f.local / f.getFleetRate()
	}
	maxSlots := localDemand + burstDeviations*math.Sqrt(localDemand) + burstSlots
	if !f.isLimited {
		if hasPrecedence {
			peak := a.satisfiedDemand + burstDeviations*math.Sqrt(a.satisfiedDemand)
			f.overdraft = max(math.Floor(min(peak, p.config.Max)-p.limit), 0)
		}
		spare := max(a.rankSlots-fleetDemand, 0) * max(localFraction, 1/p.getWorkerCount())
		f.slots = min(maxSlots+spare, max(math.Round(p.limit-(fleetDemand-localDemand)), 1)+f.overdraft)
		return fleetDemand
	}
	f.target = part * localFraction
	f.reserve = math.Floor(min(reserveDeviations*math.Sqrt(a.satisfiedDemand)/2, p.limit/4))
	switch {
	case f.remote == 0 && !hasPrecedence && part >= 1:
		f.slots = math.Ceil(part) // the last flow gets the fraction of a slot that the others leave
	case f.remote == 0:
		f.slots = part
	case localDemand == 0:
		f.slots = part / max(fleetDemand, math.SmallestNonzeroFloat64)
	default:
		f.slots = computeSlots(localDemand, f.target, min(maxSlots, part))
	}
	return part
}

// computeSlots returns the number of slots, up to maxSlots, at which a demand of offered slots keeps target in use on
// average. It exceeds target, because a slot is idle from a release to the next arrival. A worker whose target is a
// fraction of a slot would otherwise lose most of it.
//
// Under Poisson arrivals, n slots are in use with a probability proportional to offered^n/n!, for any distribution of
// hold times (Erlang's loss model). A last slot that is granted with the probability q scales its term by q, and the
// mean is then a ratio of two linear functions of q.
func computeSlots(offered, target, maxSlots float64) float64 {
	// With n slots, mean are in use on average, and all of them with the probability fullProbability.
	mean, fullProbability := 0.0, 1.0
	for n := 0.0; n < maxSlots; n++ {
		nextTerm := fullProbability * offered / (n + 1)
		nextMean := (mean + nextTerm*(n+1)) / (1 + nextTerm)
		if nextMean >= target {
			return min(n+(target-mean)/(nextTerm*(n+1-target)), maxSlots)
		}
		mean = nextMean
		fullProbability = nextTerm / (1 + nextTerm)
	}
	return maxSlots
}
