package sim

import (
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

var algorithms = []rule.Algorithm{rule.TokenBucket, rule.GCRA, rule.FixedWindow, rule.SlidingWindow}

type fleetCase struct {
	workers int
	limit   int64
	window  rule.Window
}

func listFleetCases() []fleetCase {
	if !*full {
		return []fleetCase{{3, 1000, "1s"}}
	}
	return []fleetCase{
		{3, 1000, "1s"}, {3, 1000, "1m"}, {3, 10_000, "1s"}, {10, 1000, "1s"}, {10, 1000, "1m"}, {10, 10_000, "1s"},
		{100, 1000, "1m"}, {100, 10_000, "1s"}, {100, 10_000, "1m"}, {2000, 1000, "1s"}, {2000, 40_000, "1s"},
	}
}

func forEachCase(t *testing.T, loads []float64, verify func(t *testing.T, sim *simulation, traffic trafficShape, load float64)) {
	for _, s := range listFleetCases() {
		for _, algorithm := range algorithms {
			for _, traffic := range trafficShapes {
				for _, load := range loads {
					if !*full && load == 20 && traffic.name != fastMoving.name {
						continue
					}
					t.Run(fmt.Sprintf("%d workers/%d per %s/%s/%s/%gx", s.workers, s.limit, s.window, algorithm, traffic.name, load), func(t *testing.T) {
						simulate(t, newKeyRule(algorithm, s.limit, s.window), func(sim *simulation) {
							sim.startFleet(s.workers)
							verify(sim.t, sim, traffic, load)
						})
					})
				}
			}
		}
	}
}

func TestAuto_HoldsOneLimitAcrossFleet(t *testing.T) {
	forEachCase(t, []float64{3, 20}, func(t *testing.T, sim *simulation, traffic trafficShape, load float64) {
		o := sim.compareWithReference(traffic, load, 10, nil)
		t.Log(o)
		if !o.isAccurate() {
			t.Errorf("admitted %v, and the exact limiter %v", o.fleet, o.exact)
		}
	})
}

func TestAuto_NeverRefusesKeyUnderLimit(t *testing.T) {
	forEachCase(t, []float64{0.85}, func(t *testing.T, sim *simulation, traffic trafficShape, load float64) {
		o := sim.compareWithReference(traffic, load, 10, nil)
		t.Log(o)
		if o.exactRefused > 0 {
			t.Fatalf("the exact limiter refused %v, so this traffic proves nothing: try another seed", o.exactRefused)
		}
		if o.refused > 0 {
			t.Errorf("%v were refused", o.refused)
		}
		// A burst too small to give each worker a local budget is exact instead, and waits. GCRA's is nearly that small here.
		maximum := 0.01
		if sim.rules[0].Algorithm == rule.GCRA {
			maximum = 0.02
		}
		if len(sim.workers) == 3 && o.waits > maximum*o.checks {
			t.Errorf("%v of %v checks waited", o.waits, o.checks)
		}
	})
}

// The comparison must be able to fail, so each of these defects, which real limiters have had, must be detected.
func TestSimulator_DetectsBrokenLimiter(t *testing.T) {
	defects := map[string]func(*storeproto.Counter){
		"reports are dropped":     func(c *storeproto.Counter) { c.Spent = 0 },
		"reports are doubled":     func(c *storeproto.Counter) { c.Spent *= 2 },
		"overshoot is not repaid": func(c *storeproto.Counter) { c.Limit.MaxDebt = 0 },
		"the refill runs 3% fast": func(c *storeproto.Counter) { c.Limit.Amount *= 1.03 },
	}
	for name, applyDefect := range defects {
		t.Run(name, func(t *testing.T) {
			simulate(t, newKeyRule(rule.TokenBucket, 1000, "1s"), func(sim *simulation) {
				sim.fakeStore.corruptBatch = func(b *storeproto.Batch) {
					for i := range b.Counters {
						applyDefect(&b.Counters[i])
					}
				}
				sim.startFleet(10)
				if o := sim.compareWithReference(even, 3, 10, nil); o.isAccurate() {
					sim.t.Errorf("passed with %v", o)
				}
			})
		})
	}
}
