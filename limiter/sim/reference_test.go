package sim

import (
	"fmt"
	"math"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// referenceLimiter is the textbook form of each algorithm, for one key. It shares no code with the engine.
type referenceLimiter struct {
	rule   rule.Rule
	window time.Duration
	// arrival is a bucket's theoretical arrival time, in nanoseconds.
	arrival float64
	counts  map[int64]float64
	log     []time.Duration
}

func newReferenceLimiter(r rule.Rule) *referenceLimiter {
	return &referenceLimiter{rule: r.WithDefaults(), window: r.Window.Length(), counts: map[int64]float64{}}
}

// admit takes the time since a window began.
func (e *referenceLimiter) admit(now time.Duration) bool {
	limit, index := float64(e.rule.Limit), int64(now/e.window)
	switch e.rule.Algorithm {
	case rule.FixedWindow, rule.SlidingWindow:
		count := e.counts[index]
		if e.rule.Algorithm == rule.SlidingWindow {
			count += e.counts[index-1] * (1 - float64(now%e.window)/float64(e.window))
		}
		if count+1 > limit {
			return false
		}
		e.counts[index]++
	case rule.SlidingLog:
		for len(e.log) > 0 && e.log[0] <= now-e.window {
			e.log = e.log[1:]
		}
		if len(e.log) >= int(limit) {
			return false
		}
		e.log = append(e.log, now)
	default:
		step := float64(e.window) / limit
		next := max(e.arrival, float64(now)) + step
		if next-float64(now) > float64(e.rule.Burst)*step {
			return false
		}
		e.arrival = next
	}
	return true
}

// comparison compares a fleet with the exact limiter, window by window.
type comparison struct {
	fleet, exact                   []float64
	checks, refused, degraded      float64
	exactRefused, waits, storeKeys float64
}

// compareWithReference offers one key a multiple of the first rule's limit. onWindow is called as each window begins.
func (sim *simulation) compareWithReference(traffic trafficShape, load float64, windows int, onWindow func(window int)) *comparison {
	e := newReferenceLimiter(sim.rules[0])
	o := &comparison{fleet: make([]float64, windows), exact: make([]float64, windows)}
	waits, storeKeys := sim.sumStoreCounts()
	current := -1
	sim.sendOpenLoop(load*float64(e.rule.Limit)/e.window.Seconds(), time.Duration(windows)*e.window, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
		window := int(elapsed / e.window)
		for ; onWindow != nil && current < window; current++ {
			onWindow(current + 1)
		}
		o.checks++
		if e.admit(elapsed) {
			o.exact[window]++
		} else {
			o.exactRefused++
		}
		return traffic.pickWorker(sim, elapsed), limiter.Request{Key: "k"}, func(d limiter.Decision) {
			if d.Degraded {
				o.degraded++
			}
			if d.Allowed {
				o.fleet[window]++
			} else {
				o.refused++
			}
		}
	})
	o.waits, o.storeKeys = sim.sumStoreCounts()
	o.waits, o.storeKeys = o.waits-waits, o.storeKeys-storeKeys
	return o
}

// computeSustainedError is the error from a window to the end.
func (o *comparison) computeSustainedError(from int) float64 {
	var fleet, exact float64
	for i := from; i < len(o.fleet); i++ {
		fleet, exact = fleet+o.fleet[i], exact+o.exact[i]
	}
	return fleet/exact - 1
}

// findWorstWindowError is the largest error of one window after the first two.
func (o *comparison) findWorstWindowError() (worst float64) {
	for i := 2; i < len(o.fleet); i++ {
		if err := o.fleet[i]/o.exact[i] - 1; math.Abs(err) > math.Abs(worst) {
			worst = err
		}
	}
	return worst
}

// isAccurate applies the documented error bounds of auto.
func (o *comparison) isAccurate() bool {
	return o.computeSustainedError(0) >= -0.005 && o.computeSustainedError(0) <= 0.02 && math.Abs(o.findWorstWindowError()) <= 0.05
}

func (o *comparison) String() string {
	return fmt.Sprintf("sustained %+.2f%%, worst window %+.1f%%, waited %.2f%%, store operations per check %.4f",
		100*o.computeSustainedError(0), 100*o.findWorstWindowError(), 100*o.waits/o.checks, o.storeKeys/o.checks)
}

func newKeyRule(algorithm rule.Algorithm, limit int64, window rule.Window) []rule.Rule {
	r := rule.Rule{ID: "r", Scope: rule.ScopeKey, Algorithm: algorithm, Limit: limit, Window: window}
	if algorithm == rule.GCRA {
		r.Burst = max(limit/10, 1)
	}
	return []rule.Rule{r}
}
