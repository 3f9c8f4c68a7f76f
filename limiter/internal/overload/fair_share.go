package overload

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

const (
	// minBurstRequests lets a tenant with a very small share send this many requests at once.
	minBurstRequests = 5
	// feedbackGain is the proportional gain that corrects the shares when the balance is off its target. The error
	// shrinks by this fraction per decay constant, which is also the lag of the demand counts, so a gain near 1 would
	// oscillate.
	feedbackGain = 0.6
	// maxFeedbackFraction caps the error of a nearly full bucket, so that feedback raises the shares by at most 15%.
	maxFeedbackFraction = 0.25
	// minLevelFraction keeps the fair level above this fraction of an equal split, whatever the feedback says.
	minLevelFraction = 0.25
	// minAvailableFraction is the part of the limit that is split for a rank that higher ranks starve, so that its
	// level stays positive.
	minAvailableFraction = 0.01
	// minLocalDemand hides a tenant that now goes only to other workers: one request after 40 decay constants.
	minLocalDemand = 1e-18
)

// computeTokens returns the cost that f may send at now within its share. Each flow has a token bucket that refills at
// its share. If the tenant exceeds its share across several workers, each request earns cost*share/demand instead.
// That divides the share between the workers by their demand, however few requests each one sees.
func (c *Controller) computeTokens(f *flow, cost float64, now algorithm.Micros) float64 {
	share := c.fairLevel[f.rank()] * f.weight
	burst := max(share, minBurstRequests*cost)
	if f.remote == 0 || f.fleet() <= share {
		return min(f.tokens+share*float64(max(now-f.refilledAt, 0))/float64(c.decay), burst)
	}
	// 1/(1+x) approximates the decay since the last update.
	local := f.local()/(1+float64(max(now-c.updatedAt, 0))/float64(c.decay)) + cost
	fleet := local + f.remote
	// The bucket holds at least two requests, so that no fraction earned is discarded.
	return min(f.tokens+cost*share/fleet, max(burst*local/fleet, 2*cost))
}

// computeFairLevel returns the weighted max-min fair share per unit of weight, of the rate that higher ranks leave to
// rank, and the demand of the tenants that are below their share. It uses progressive filling: in ascending order of
// demand per weight, a tenant that needs less than its part of the remainder is satisfied and removed.
func (c *Controller) computeFairLevel(rank int, limit *algorithm.Limit, balance float64, date algorithm.Micros) (level, satisfiedDemand float64) {
	flows := c.flows.filter(func(f *flow) bool { return f.rank() == rank })
	var trackedDemand, totalWeight float64
	for _, f := range flows {
		trackedDemand += f.fleet()
		totalWeight += f.weight
	}
	available := limit.RefillIn(c.decay) - c.sumDemandAbove(2*rank)
	if limit.Kind != algorithm.FixedWindow {
		available += feedbackGain * min(balance-c.computeTargetBalance(rank, limit, date), available*maxFeedbackFraction)
	}
	minLevel := max(available, limit.RefillIn(c.decay)*minAvailableFraction) / max(totalWeight, 1) * minLevelFraction

	// The tenants that are not tracked are the lightest.
	satisfiedDemand = max(c.sumRankDemand(rank)-trackedDemand, 0)
	slices.SortFunc(flows, func(a, b *flow) int { return cmp.Compare(a.fleet()*b.weight, b.fleet()*a.weight) })
	for i, f := range flows {
		if i == len(flows)-1 || f.fleet()*totalWeight > (available-satisfiedDemand)*f.weight {
			return max((available-satisfiedDemand)/totalWeight, minLevel), satisfiedDemand
		}
		satisfiedDemand += f.fleet()
		totalWeight -= f.weight
	}
	return max(available-satisfiedDemand, minLevel), satisfiedDemand
}

// TenantShare is one tenant's fleet-wide Demand and fair Share, in cost per second.
type TenantShare struct {
	Name                  string
	Rank                  int
	Weight, Demand, Share float64
}

// ListShares returns the maxCount tenants with the highest demand, of those that this worker serves.
func (c *Controller) ListShares(maxCount int, now algorithm.Micros) []TenantShare {
	perSecond := float64(algorithm.Second) / float64(c.decay)
	decayFactor := math.Exp(-float64(max(now-c.recordedAt, 0)) / float64(c.decay))
	flows := c.flows.filter(func(f *flow) bool { return f.local() > minLocalDemand })
	var shares []TenantShare
	for _, f := range selectLargest(flows, maxCount, (*flow).fleet) {
		shares = append(shares, TenantShare{
			Name:   strings.ToValidUTF8(string(f.name[:f.nameLength]), ""),
			Rank:   f.rank(),
			Weight: f.weight,
			Demand: f.fleet() * decayFactor * perSecond,
			Share:  c.fairLevel[f.rank()] * f.weight * perSecond,
		})
	}
	return shares
}
