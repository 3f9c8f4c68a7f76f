// Package overload implements priority shedding and weighted fair sharing on one counter. It never admits or refuses
// a request. It computes a reserve: the part of the balance that must remain after the request is charged.
//
// A request's class is its priority rank, split by whether its tenant is within its fair share. Class 0 is the
// highest. The reserve of a class grows with the recent demand of the classes above it. Under overload the balance
// therefore falls to the reserve of the marginal class, the first at which cumulative demand exceeds the limit.
// Higher classes have smaller reserves and always fit; lower ones have larger reserves and never do. Without demand
// from a higher class the reserve is 0, so no capacity is wasted.
//
// Demand is a count that decays exponentially with the time constant decay. A steady rate r gives the count
// r*decay, so counts compare directly with Limit.RefillIn(decay).
//
// The constants that have no closed-form derivation are empirical. Package sim measures their effect: run its
// overload tests after changing one.
//
// Methods take two times: date aligns windows, and now is monotonic.
package overload

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

const (
	// rankCount is the number of priorities. Class 2*rank is within its share, and class 2*rank+1 over it.
	rankCount  = 4
	classCount = 2 * rankCount

	// minCompetingFraction is the fraction of the limit that other tenants must demand for a refusal to be
	// attributed to sharing. It is below the error of the counting.
	minCompetingFraction = 0.01
	// minTime is before any time, and can be subtracted without overflow.
	minTime = math.MinInt64 / 2
)

// demand is the decayed count of one class or flow.
type demand struct {
	// smoothed is this worker's count at the last Update, and recent what it has added since.
	smoothed, recent float64
	// unreported is what the store's demand table lacks, and reported this worker's part of that table.
	unreported, reported float64
	// remote is the count of the other workers.
	remote float64
}

func (d *demand) add(cost float64) {
	d.recent += cost
	d.unreported += cost
}

func (d *demand) local() float64 { return d.smoothed + d.recent }
func (d *demand) fleet() float64 { return d.local() + d.remote }

// Controller tracks the demand on one counter. It is not safe for concurrent use.
type Controller struct {
	decay   algorithm.Micros
	classes [classCount]demand
	flows   flowTable
	// fairLevel is, for each rank, the fair share of a tenant of weight 1, as a count over decay.
	fairLevel [rankCount]float64
	// satisfiedDemand is, for each rank, the demand of the tenants that are below their share.
	satisfiedDemand [rankCount]float64
	// reserveOffset is subtracted from every reserve of a sliding window.
	reserveOffset float64
	// meanHoldTime is that of a concurrency limit's slots.
	meanHoldTime algorithm.Micros
	// requestCounts has the number of recorded requests of each rank. It may wrap.
	requestCounts [rankCount]uint32

	updatedAt, recordedAt, refusedAt, reportedAt, syncedAt algorithm.Micros
}

// New returns a controller with no demand.
func New(limit *algorithm.Limit, now algorithm.Micros) *Controller {
	c := &Controller{decay: computeDecay(limit), updatedAt: now, recordedAt: now, refusedAt: minTime, reportedAt: now, syncedAt: now}
	for rank := range c.fairLevel {
		c.fairLevel[rank] = limit.RefillIn(c.decay)
	}
	return c
}

// computeDecay returns 3/10 of the window: after one window, 96% of a change in demand is visible, and at the limit
// a count holds 30% of the limit's requests. It is at least the store's DemandDecay, so that it spans several
// reports. A concurrency limit's window is a lease, which says nothing about the request rate.
func computeDecay(limit *algorithm.Limit) algorithm.Micros {
	if limit.Kind == algorithm.Concurrency {
		return storeproto.DemandDecay
	}
	return max(storeproto.DemandDecay, limit.Window*3/10)
}

// Request is the input and output of [Controller.Classify].
type Request struct {
	// Rank is the priority, from 0 for critical.
	Rank int
	// Tenant is a hash, or 0 if the rule has no fair shares.
	Tenant uint64
	Weight float64
	Cost   float64

	// OverShare is an output: the request exceeds its tenant's share.
	OverShare bool
	// Reserve is an output: the balance that must remain. PriorityReserve is the part of it that does not come from
	// competing tenants of the same rank.
	Reserve, PriorityReserve float64
}

func (r *Request) class() int {
	if r.OverShare {
		return 2*r.Rank + 1
	}
	return 2 * r.Rank
}

// Classify sets the outputs of request. It does not change c.
func (c *Controller) Classify(request *Request, limit *algorithm.Limit, date, now algorithm.Micros) {
	request.OverShare = false
	request.Reserve = 0
	request.PriorityReserve = 0
	tenantDemand := 0.0
	if f := c.flows.find(request); f != nil {
		tenantDemand = f.fleet()
		request.OverShare = c.computeTokens(f, request.Cost, now) < request.Cost
	}
	isRefusing := now-c.refusedAt < 2*c.decay
	if !c.isOverloaded(limit, isRefusing, now) {
		return
	}

	priorityReserve := c.computeReserve(2*request.Rank, 0, limit, date, isRefusing)
	reserve := priorityReserve
	if request.OverShare {
		reserve = c.computeReserve(request.class(), tenantDemand, limit, date, isRefusing)
	} else if tenantDemand > c.fairLevel[request.Rank]*request.Weight && !limit.Kind.UsesLog() {
		reserve += c.computeSatisfiedReserve(request.Rank, limit, date)
	}
	if c.sumRankDemand(request.Rank)-tenantDemand < minCompetingFraction*limit.RefillIn(c.decay) {
		priorityReserve = reserve
	}
	if limit.Kind == algorithm.SlidingLog && isRefusing {
		pacingReserve := c.computePacingReserve(request.Rank, limit, now)
		reserve += pacingReserve
		priorityReserve += pacingReserve
	}
	// A request must always fit a full counter.
	maxReserve := max(limit.Capacity-request.Cost, 0)
	request.Reserve = min(reserve, maxReserve)
	request.PriorityReserve = min(priorityReserve, maxReserve)
}

// isOverloaded reports whether demand exceeds the limit. Slots have no rate to compare with, so there a recent
// refusal is the signal.
func (c *Controller) isOverloaded(limit *algorithm.Limit, isRefusing bool, now algorithm.Micros) bool {
	if limit.Kind == algorithm.Concurrency {
		return isRefusing
	}
	return c.sumDemandAbove(classCount) > c.computeDemandAtLimit(limit, now)
}

// computeDemandAtLimit returns the demand that the limit just serves. Demand since updatedAt has not decayed yet, so it
// includes the refill of that time.
func (c *Controller) computeDemandAtLimit(limit *algorithm.Limit, now algorithm.Micros) float64 {
	return limit.RefillIn(c.decay + now - c.updatedAt)
}

// sumDemandAbove returns the fleet's demand in the classes with a higher priority than class.
func (c *Controller) sumDemandAbove(class int) (sum float64) {
	for i := range class {
		sum += c.classes[i].fleet()
	}
	return sum
}

func (c *Controller) sumRankDemand(rank int) float64 {
	return c.classes[2*rank].fleet() + c.classes[2*rank+1].fleet()
}

// Record adds a classified request to the demand. It returns false if the tenant is tracked but has no name yet:
// call [Controller.SetTenantName] then.
func (c *Controller) Record(request *Request, isRefused bool, now algorithm.Micros) (hasName bool) {
	c.classes[request.class()].add(request.Cost)
	c.requestCounts[request.Rank]++
	c.recordedAt = now
	if isRefused {
		c.refusedAt = now
	}
	if request.Tenant == 0 {
		return true
	}
	f := c.flows.findOrInsert(computeFlowID(request), request.Weight, now)
	if f == nil {
		return true
	}
	f.weight = request.Weight
	f.tokens = c.computeTokens(f, request.Cost, now)
	f.refilledAt = max(f.refilledAt, now)
	if !request.OverShare {
		f.tokens = max(f.tokens-request.Cost, 0)
	}
	f.add(request.Cost)
	return f.nameLength > 0
}

// SetTenantName sets the name that [Controller.ListShares] shows for the tenant of a recorded request.
func (c *Controller) SetTenantName(request *Request, name []byte) {
	f := c.flows.find(request)
	f.nameLength = uint8(copy(f.name[:], name))
}

// DemandEstimate is the demand of one class, from which a worker computes its local budget.
type DemandEstimate struct {
	// LocalFraction is this worker's part of the class's demand.
	LocalFraction float64
	// Local and Fleet are the rates of the class, and HigherPriority the fleet's rate in all classes above it. The
	// unit is cost per microsecond.
	Local, Fleet, HigherPriority float64
}

// EstimateDemand returns the demand in the class of a classified request.
func (c *Controller) EstimateDemand(request *Request) DemandEstimate {
	d := &c.classes[request.class()]
	decay := float64(c.decay)
	return DemandEstimate{
		LocalFraction:  (d.local() + request.Cost) / (d.fleet() + request.Cost),
		Local:          d.local() / decay,
		Fleet:          d.fleet() / decay,
		HigherPriority: c.sumDemandAbove(request.class()) / decay,
	}
}

// LoadFactor returns the fleet's demand as a multiple of the limit.
func (c *Controller) LoadFactor(limit *algorithm.Limit) float64 {
	return c.sumDemandAbove(classCount) / limit.RefillIn(c.decay)
}

// IsIdle reports whether all local demand has decayed, so that c can be dropped.
func (c *Controller) IsIdle(now algorithm.Micros) bool {
	return now-c.recordedAt > storeproto.DemandTTLFactor*c.decay
}

// IsUpdateDue reports whether to call [Controller.Update]: twice per sync interval, so that each reply of the store
// takes effect before the next.
func (c *Controller) IsUpdateDue(now algorithm.Micros) bool {
	return now-c.updatedAt >= storeproto.SyncInterval/2
}

// SetMeanHoldTime sets how long a slot of a concurrency limit is held, from which its reserves follow.
func (c *Controller) SetMeanHoldTime(holdTime algorithm.Micros) { c.meanHoldTime = holdTime }

// Update decays the demand and recomputes the fair shares. now must be after the last update.
func (c *Controller) Update(limit *algorithm.Limit, balance float64, date, now algorithm.Micros) {
	elapsed := float64(now-c.updatedAt) / float64(c.decay)
	decayFactor := math.Exp(-elapsed)
	// The store decays remote demand. Only when its replies stop does the worker take that over.
	remoteFactor := 1.0
	if now-c.syncedAt > max(c.decay, algorithm.Second) {
		remoteFactor = decayFactor
	}
	c.forEachDemand(func(d *demand) {
		// (1-decayFactor)/elapsed is the mean decay of arrivals that are spread evenly over the interval.
		d.smoothed = d.smoothed*decayFactor + d.recent*(1-decayFactor)/elapsed
		d.recent = 0
		d.remote *= remoteFactor
	})
	c.updatedAt = now
	c.decay = computeDecay(limit)
	c.flows.prune()
	c.updateReserveOffset(limit, date)
	for rank := range rankCount {
		c.fairLevel[rank], c.satisfiedDemand[rank] = c.computeFairLevel(rank, limit, balance, date)
	}
}

func (c *Controller) forEachDemand(visit func(*demand)) {
	for i := range c.classes {
		visit(&c.classes[i])
	}
	for i := range c.flows.entries {
		visit(&c.flows.entries[i].demand)
	}
}
