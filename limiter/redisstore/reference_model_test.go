package redisstore

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// The reference model shares no code with the engine. It keeps the history of one subject's charges and refunds,
// and replays it to bound the usage under whichever limit applies:
//   - The maximum refills at the rate of the smallest limit. A request that fits it must be admitted.
//   - The minimum refills at the rate of the largest limit. Usage must never be lower, but for what a smaller limit
//     hides so that its wait is at most one window.
//
// Fixed windows and logs have no rate, so there both bounds are the exact usage, unless a 5xx refund may be capped.
//
// The window of a log is edited too. Its maximum is every charge in the window in force. Its minimum may omit only a
// charge that has outlived the shorter window that admitted it.

const modelWindow = 10 * time.Second

// modelLogWindows are at most modelWindow.
var modelLogWindows = []time.Duration{modelWindow, modelWindow, 4 * time.Second, time.Second}

// modelLimits are ascending, and below 20 per worker, where consistency auto is exact.
var modelLimits = []int64{3, 10, 24, 50}

// modelEntry is a charge, or a refund if its amount is negative.
type modelEntry struct {
	at, chargedAt time.Time
	amount        float64
	// mayBeCapped marks a 5xx refund that may have exceeded the bound of its window.
	mayBeCapped bool
}

// modelCharge is one admitted request.
type modelCharge struct {
	ticket string
	at     time.Time
	// limit and window admitted it.
	limit  int64
	window time.Duration
	// cost is what is left after its settlement, and minCost the same with a refund that may have been capped.
	cost, minCost int64
}

type referenceModel struct {
	algorithm rule.Algorithm
	history   []modelEntry
	// charges is the history that a log needs.
	charges []*modelCharge
}

// boundLogUsage returns the range of a log's usage under window.
func (m *referenceModel) boundLogUsage(now time.Time, window time.Duration) (minUsage, maxUsage float64) {
	// A charge under a window this long also keeps the later charges in it, up to its limit.
	var certain, retained, retainedLimit, total int64
	for _, charge := range m.charges {
		age := now.Sub(charge.at)
		if age >= window {
			continue
		}
		total += charge.cost
		if charge.window >= window && charge.minCost > 0 {
			retainedLimit = max(retainedLimit, charge.limit)
		}
		if age < charge.window {
			certain += charge.minCost
		} else if retainedLimit > 0 {
			retained += charge.minCost
		}
	}
	return float64(max(certain, min(certain+retained, retainedLimit))), float64(total)
}

// replay returns the usage at now, for a bucket that refills refillPerWindow. No sum is let past maxUsage.
func (m *referenceModel) replay(now time.Time, refillPerWindow, maxUsage float64, appliesCappedRefunds bool) float64 {
	var current, previous float64
	var refilledAt time.Time
	add := func(sum, amount float64) float64 { return max(min(sum+amount, maxUsage), 0) }
	windowStart := now.Truncate(modelWindow)
	for _, entry := range append(slices.Clip(m.history), modelEntry{at: now, chargedAt: now}) {
		switch {
		case entry.mayBeCapped && !appliesCappedRefunds:
		case m.algorithm == rule.TokenBucket || m.algorithm == rule.GCRA:
			current = add(current, -refillPerWindow*entry.at.Sub(refilledAt).Seconds()/modelWindow.Seconds())
			current = add(current, entry.amount)
			refilledAt = entry.at
		case !entry.chargedAt.Before(windowStart):
			current = add(current, entry.amount)
		case m.algorithm == rule.SlidingWindow && !entry.chargedAt.Before(windowStart.Add(-modelWindow)):
			previous = add(previous, entry.amount)
		}
	}
	return current + previous*(1-now.Sub(windowStart).Seconds()/modelWindow.Seconds())
}

// boundRemaining returns the range that Decision.Remaining must be in under limit and window.
func (m *referenceModel) boundRemaining(now time.Time, limit int64, window time.Duration) (lowest, highest int64) {
	visible := math.Inf(1)
	if isLargest := limit == slices.Max(modelLimits); !isLargest && m.algorithm == rule.SlidingWindow {
		visible = float64(limit - 1)
	} else if m.algorithm == rule.TokenBucket || m.algorithm == rule.GCRA {
		visible = float64(limit)
	}
	maxUsage := m.replay(now, float64(slices.Min(modelLimits)), math.Inf(1), false)
	minUsage := m.replay(now, float64(slices.Max(modelLimits)), visible, true)
	if m.algorithm == rule.SlidingLog {
		minUsage, maxUsage = m.boundLogUsage(now, window)
	}
	const roundingError = 1e-5 // of the float32 in which an entry keeps the previous window
	return int64(max(float64(limit)-maxUsage-roundingError, 0)), int64(max(float64(limit)-minUsage+roundingError, 0))
}

// modelRun applies random steps to a fleet and to the model.
type modelRun struct {
	*virtualFleet
	random *rand.Rand
	model  referenceModel
	// revisions is the history of the rule. The last is in force.
	revisions []rule.Rule
	unsettled []*modelCharge
	// failureRefunds are all the 5xx refunds that were requested.
	failureRefunds []modelEntry
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (r *modelRun) getLimit(request limiter.Request) int64 {
	current := r.revisions[len(r.revisions)-1]
	for _, override := range current.Overrides {
		if request.Tier == "pro" && r.now().Before(override.Expires) {
			return override.Limit
		}
	}
	return current.Limit
}

func (r *modelRun) getWindow() time.Duration { return r.revisions[len(r.revisions)-1].Window.Length() }

func (r *modelRun) record(amount int64, chargedAt time.Time) {
	r.model.history = append(r.model.history, modelEntry{at: r.now(), chargedAt: chargedAt, amount: float64(amount)})
}

func (r *modelRun) applyRevision(revision rule.Rule) {
	r.Logf("%s: limit %d per %s, overrides %v", r.now().Format("05.000"), revision.Limit, revision.Window, revision.Overrides)
	r.revisions = append(r.revisions, revision)
	r.setRule(revision)
}

func (r *modelRun) editRule() {
	override := rule.Override{Match: proMatch, Limit: pick(r.random, modelLimits...), Expires: r.now().Add(pick(r.random, 2*time.Second, time.Hour))}
	window := modelWindow
	if r.model.algorithm == rule.SlidingLog {
		window = pick(r.random, modelLogWindows...)
	}
	r.applyRevision(newTenantRule(r.model.algorithm, pick(r.random, modelLimits...), rule.FormatWindow(window), override))
}

func (r *modelRun) rollBackRule() { r.applyRevision(pick(r.random, r.revisions...)) }

func (r *modelRun) advanceTime() {
	time.Sleep(time.Duration(pick(r.random, 1, 30, 170, 900, 2600)) * time.Millisecond)
}

func (r *modelRun) restartAnyWorker() {
	r.Log("restart")
	r.restartWorker(r.random.IntN(len(r.workers)))
}

func (r *modelRun) checkRequest() {
	request := pick(r.random, basicRequest, proRequest)
	limit := r.getLimit(request)
	request.Cost = 1 + r.random.Int64N(limit/2+1)
	lowest, highest := r.model.boundRemaining(r.now(), limit, r.getWindow())
	decision := r.check(request)
	r.Logf("%s: cost %d under limit %d: allowed %t", r.now().Format("05.000"), request.Cost, limit, decision.Allowed)
	if decision.Allowed && request.Cost > highest || !decision.Allowed && request.Cost <= lowest {
		r.Fatalf("Allowed = %t for cost %d, expected a balance from %d to %d", decision.Allowed, request.Cost, lowest, highest)
	}
	if !decision.Allowed {
		return
	}
	r.record(request.Cost, r.now())
	charge := &modelCharge{ticket: decision.Ticket, at: r.now(), limit: limit, window: r.getWindow(), cost: request.Cost, minCost: request.Cost}
	r.model.charges = append(r.model.charges, charge)
	if extra := lowest - request.Cost; extra > 0 && r.random.IntN(4) == 0 { // more would be debt, which the model lacks
		r.Logf("settle %d more", extra)
		r.settle(limiter.Settlement{Ticket: decision.Ticket, Cost: new(request.Cost + extra)})
		r.record(extra, r.now())
		charge.cost += extra
		charge.minCost += extra
		return
	}
	r.unsettled = append(r.unsettled, charge)
}

func (r *modelRun) refundTicket() {
	if len(r.unsettled) == 0 {
		return
	}
	index := r.random.IntN(len(r.unsettled))
	open := r.unsettled[index]
	r.unsettled = slices.Delete(r.unsettled, index, index+1)
	settlement := limiter.Settlement{Ticket: open.ticket, Status: pick(r.random, 200, 503)}
	refund := modelEntry{at: r.now(), chargedAt: open.at, amount: -float64(open.cost)}
	if settlement.Status == 200 || r.random.IntN(2) == 0 {
		settlement.Cost = new(r.random.Int64N(open.cost + 1))
		refund.amount += float64(*settlement.Cost)
	} else {
		r.failureRefunds = append(r.failureRefunds, refund)
		var total float64
		for _, earlier := range r.failureRefunds {
			if r.now().Sub(earlier.at) < modelWindow {
				total -= earlier.amount
			}
		}
		refund.mayBeCapped = total > float64(slices.Min(modelLimits))
	}
	r.Logf("%s: refund %v of the charge at %s", r.now().Format("05.000"), -refund.amount, open.at.Format("05.000"))
	r.settle(settlement)
	r.settle(settlement) // a repeat must change nothing
	r.model.history = append(r.model.history, refund)
	open.minCost += int64(refund.amount)
	if !refund.mayBeCapped {
		open.cost = open.minCost
	}
	time.Sleep(500 * time.Millisecond) // a worker may repeat a refusal for this long
}

func (r *modelRun) compareRemaining() {
	request := pick(r.random, basicRequest, proRequest)
	limit := r.getLimit(request)
	lowest, highest := r.model.boundRemaining(r.now(), limit, r.getWindow())
	remaining := r.getRemaining(request)
	r.Logf("%s: remaining %d under limit %d", r.now().Format("05.000"), remaining, limit)
	if remaining < lowest || remaining > highest {
		r.Fatalf("Remaining = %d, expected %d to %d", remaining, lowest, highest)
	}
}

func TestUsage_MatchesReferenceModel(t *testing.T) {
	testenv.SkipIfShort(t)
	const stepCount = 120
	forEachBackend(t, func(t *testing.T, b *backend) {
		seedCount := uint64(100)
		if b.store != nil {
			seedCount = 8 // each run makes about 500 round trips
		}
		for _, algorithm := range rateAlgorithmNames {
			for seed := range seedCount {
				t.Run(fmt.Sprintf("%s/seed=%d", algorithm, seed), func(t *testing.T) {
					b.run(t, monday, func(f *virtualFleet) {
						r := &modelRun{virtualFleet: f, random: rand.New(rand.NewPCG(seed, 0)), model: referenceModel{algorithm: algorithm}}
						r.editRule()
						for range stepCount {
							pick(r.random, r.checkRequest, r.checkRequest, r.checkRequest, r.checkRequest, r.compareRemaining, r.compareRemaining,
								r.advanceTime, r.advanceTime, r.refundTicket, r.editRule, r.rollBackRule, r.restartAnyWorker)()
						}
					})
				})
			}
		}
	})
}
