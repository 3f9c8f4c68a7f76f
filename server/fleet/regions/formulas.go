package regions

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/server/fleet/eventlog"
)

// minShare is the fraction that a region gets however low its demand, so that its first callers are not
// refused before their demand reaches the control plane.
const minShare = 0.01

// computeUrgency ranks a counter for division: one point per region with demand, plus the used fraction of a
// fixed window. It is zero for a rate that only one region uses, which needs no division.
func computeUrgency(demands []eventlog.Demand) (urgency float64) {
	if len(demands) == 1 && demands[0].WindowEnd == 0 {
		return 0
	}
	for _, d := range demands {
		if d.Demand > 0 {
			urgency++
		}
		if d.WindowEnd != 0 {
			urgency += d.Used / d.Limit
		}
	}
	return urgency
}

// divideCounter returns each region's fraction of one counter's limit. A region that is absent has the whole limit.
func divideCounter(demands []eventlog.Demand, connectedRegions []string) map[string]float64 {
	latest := slices.MaxFunc(demands, func(a, b eventlog.Demand) int { return cmp.Compare(a.At, b.At) })
	if latest.WindowEnd != 0 {
		return divideWindow(demands, connectedRegions, latest.Limit)
	}
	return divideRate(demands, latest.Rate)
}

// computeDemandShares returns shares that are proportional to demand, at least about minShare, and sum to 1.
func computeDemandShares(demands []eventlog.Demand) (shares []float64, totalDemand float64) {
	for _, d := range demands {
		totalDemand += d.Demand
	}
	var shareSum float64
	for _, d := range demands {
		share := minShare
		if totalDemand > 0 {
			share = max(d.Demand/totalDemand, minShare)
		}
		shares = append(shares, share)
		shareSum += share
	}
	for i := range shares {
		shares[i] /= shareSum
	}
	return shares, totalDemand
}

// divideRate divides rate in proportion to demand if the total exceeds it. Otherwise each region gets all that
// the others do not use, so that a caller under the limit is not refused while traffic shifts.
func divideRate(demands []eventlog.Demand, rate float64) map[string]float64 {
	shares, totalDemand := computeDemandShares(demands)
	fractions := make(map[string]float64, len(demands))
	for i, d := range demands {
		fractions[d.Region] = shares[i]
		if totalDemand < rate {
			fractions[d.Region] = max(shares[i], 1-(totalDemand-d.Demand)/rate)
		}
	}
	return fractions
}

// divideWindow gives each region its own usage plus a share of the worldwide remainder. Connected regions without
// demand get a fraction too, so that traffic that moves to one does not find a second quota there.
func divideWindow(demands []eventlog.Demand, connectedRegions []string, limit float64) map[string]float64 {
	remaining := limit
	for _, d := range demands {
		remaining -= d.Used
	}
	remaining = max(remaining, 0)
	shares, totalDemand := computeDemandShares(demands)
	fractions := make(map[string]float64, len(connectedRegions))
	// Reserve what the active regions will spend before new demand elsewhere is reported and divided.
	unreserved := max(remaining-totalDemand*demandTTLSeconds, remaining*minShare)
	for _, region := range connectedRegions {
		fractions[region] = unreserved / limit
	}
	for i, d := range demands {
		available := max(shares[i]*remaining, remaining-(totalDemand-d.Demand)*demandTTLSeconds)
		fractions[d.Region] = min((d.Used+available)/limit, 1)
	}
	return fractions
}
