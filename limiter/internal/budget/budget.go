// Package budget holds the formulas for a worker's local budget: what it may admit on a shared counter between two
// replies from the store. The functions are pure. docs/synchronization.md works through an example.
//
// A budget is a permission, not a lease: the store's balance isn't reduced by it, so nothing is stranded on an idle
// or dead worker. The invariant that bounds the error is on the sum over the fleet. With R workers, a capacity C
// and a last known balance B, the unconfirmed admissions on one counter are at most
//
//	5% of C               from workers without fresh state: R budgets of 5% of C / R
//	+ 25% of B + refill   from workers with fresh state: their fractions of the demand add up to 1
//
// The second term shrinks with B, so it causes overshoot only if B is out of date by more than 75%. Operations in
// flight are the one way that happens within a round trip. So [ComputeInFlightUsage] takes them out of B, and the term
// is close to 0 at the start of a burst, before any worker has seen one.
// Overshoot becomes debt, which is repaid first, so it doesn't accumulate over windows.
package budget

import (
	"math"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

const (
	// balanceFraction is the part of the last known balance that the fleet may spend before its next replies.
	// After traffic moves, up to four workers can each take themselves for the only one without overshoot.
	balanceFraction = 0.25
	// maxLookahead bounds a budget by the worker's own demand in two sync intervals: one until the next report, and
	// one for a late reply.
	maxLookahead = 2 * storeproto.SyncInterval
	// unreportedRateFraction is the part of a bucket's rate that the fleet never reports, so that quiet keys cost the
	// store nothing. It is an error in the caller's favor, within the sustained bound of 2%.
	unreportedRateFraction = 0.015
	// MaxUnreportedChecks bounds what a crash loses of a large quota, whose unreported 2% could be millions.
	MaxUnreportedChecks = 250
)

// ComputeInitial returns the budget of a worker that has no fresh state of a counter, which reach workers may be
// using. It is 0 if that would be less than one request, so small limits are exact, and while reach is unknown (0).
func ComputeInitial(limit *algorithm.Limit, reach float64) float64 {
	if reach == 0 {
		return 0
	}
	initial := storeproto.InitialBudgetFraction * min(limit.Amount, limit.Capacity) / reach
	if !algorithm.Fits(1, initial) {
		return 0
	}
	return max(initial, 1)
}

// ComputeMaxUnreported returns how much a worker with the given initial budget may leave unreported indefinitely.
func ComputeMaxUnreported(initial float64) float64 {
	return initial * (storeproto.MaxUnreportedFraction / storeproto.InitialBudgetFraction)
}

// DecayUnreported returns what is still to be reported of an amount that was unreported age ago.
func DecayUnreported(limit *algorithm.Limit, reach, unreported float64, age algorithm.Micros, t clock.Instant) float64 {
	switch {
	case age <= 0:
		return unreported
	case limit.Kind == algorithm.Bucket:
		// Whole units from a fixed origin, so that frequent checks lose no fractions.
		rate := limit.RefillIn(1) * unreportedRateFraction / max(reach, 1)
		decayed := math.Floor(rate*float64(t.Mono)) - math.Floor(rate*float64(t.Mono-age))
		return max(unreported-decayed, 0)
	case limit.CountBoundaries(t.Now-age, t.Now) > 0:
		return 0
	}
	return unreported
}

// ComputeInFlightUsage estimates the fleet's usage that the last reply doesn't show. awaited is the cost of this
// worker's checks that wait for the store, and unbudgeted what its last batch spent beyond its budget. Each other
// worker is assumed to await as much, and to have one such batch in flight and one queued.
func ComputeInFlightUsage(reach, awaited, unbudgeted float64) float64 {
	return reach*awaited + 2*(reach-1)*unbudgeted
}

// ComputeWithoutState returns the budget without fresh state. available is the balance before unreported usage.
func ComputeWithoutState(initial, available, reach float64) float64 {
	return min(initial, available/reach)
}

// FreshState is a worker's view of a counter whose last reply is recent. Rates are per microsecond, and cover the
// requests of one priority class.
type FreshState struct {
	Limit *algorithm.Limit
	// Age is the time since the last answered batch was sent, and RoundTrip how long that batch took.
	Age, RoundTrip algorithm.Micros
	// BusyTime is how long the worker has been measuring the demand.
	BusyTime algorithm.Micros
	// SyncedBalance is the store's balance in that reply. Balance is the replica's now, and Reserve the part of
	// both that the class must leave.
	SyncedBalance, Balance, Reserve float64
	// Cost is that of the request.
	Cost float64
	// LocalFraction is this worker's part of the class's demand.
	LocalFraction float64
	// LocalRate and FleetRate are the class's demand, and HigherPriorityRate that of the classes above it.
	LocalRate, FleetRate, HigherPriorityRate float64
}

// IsExhausted reports whether the counter is too close to empty, under too much demand, for an operation to be worth
// a round trip: half an interval's refill is less than the next report will bring.
func (s *FreshState) IsExhausted() bool {
	if s.Limit.Capacity < 2*s.Cost {
		return false // one request is the whole balance, so any error would be large
	}
	if s.Limit.Kind == algorithm.FixedWindow {
		return s.Balance-s.Reserve-s.HigherPriorityRate*float64(s.Age) < s.Cost
	}
	refillRate := s.Limit.RefillIn(1) - s.HigherPriorityRate
	return s.FleetRate > refillRate && s.SyncedBalance-s.Reserve < max(refillRate, 0)*float64(storeproto.SyncInterval)/2
}

// Compute returns the budget of a counter that isn't exhausted. available is the class's balance before this
// worker's unreported usage, less the usage in flight.
func (s *FreshState) Compute(initial, available, reach float64) float64 {
	proportional, available := s.computeProportional(initial, available)
	return max(proportional, ComputeWithoutState(initial, available, reach))
}

// ComputeExhausted returns the budget of an exhausted counter, whose refill the fleet divides by demand. surge is this
// worker's part of demand that has just moved to it, or 0. dither, from 0 to 1, rounds a fractional budget up or down
// at random, so that the budgets of many workers add up to the refill.
func (s *FreshState) ComputeExhausted(initial, available, surge, dither float64) float64 {
	proportional, available := s.computeProportional(initial, available)
	if s.Limit.Kind == algorithm.SlidingWindow {
		// This window loses what is unspent at a boundary but repays an overshoot, so workers spend half a trip ahead.
		proportional += s.LocalFraction * s.Limit.RefillIn(s.RoundTrip/2)
	}
	return max(proportional, surge*available) + dither*s.Cost
}

// computeProportional returns this worker's part, by demand, of the refill since the last batch was sent and of
// balanceFraction of the rest. It also returns available less what higher priorities have used meanwhile.
func (s *FreshState) computeProportional(initial, available float64) (proportional, remaining float64) {
	higherPriorityUsage := s.HigherPriorityRate * float64(s.Age)
	refill := 0.0
	if s.Limit.Kind != algorithm.FixedWindow {
		// The refill during the round trip is in SyncedBalance, but pays for what was admitted during it.
		observedRefill := available + s.Reserve - s.SyncedBalance + s.Limit.RefillIn(s.RoundTrip)
		refill = max(min(observedRefill, s.Limit.RefillIn(s.Age))-higherPriorityUsage, 0)
	}
	remaining = available - higherPriorityUsage
	// Demand is extrapolated no further than it has been measured, and in the first interval no faster than the limit's
	// rate. At the start of a burst each worker takes itself for the only one, while the others may be spending the
	// whole balance through the store.
	rate := s.LocalRate
	if s.BusyTime < storeproto.SyncInterval {
		rate = min(rate, s.Limit.RefillIn(1))
	}
	expectedUse := initial + rate*float64(min(maxLookahead, s.BusyTime))
	return min(s.LocalFraction*((remaining-refill)*balanceFraction+refill), expectedUse), remaining
}

// ComputeShare returns what a worker may admit per round trip when its checks can't wait for the store: an equal
// part of the remaining balance. Each other worker is assumed to have spent as much as this one's last batch, which
// the reply may not show yet. Without that, the first worker to report would take a part of what the others have spent.
func ComputeShare(remaining, unbudgeted, reach float64) float64 {
	reach = max(reach, 1)
	return (remaining - (reach-1)*unbudgeted) / reach
}
