package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/memstore"
	"github.com/weir-limiter/weir/rule"
)

func listFleetSizes() []int {
	if *full {
		return []int{3, 10, 100, 2000}
	}
	return []int{3, 10}
}

func forEachFleet(t *testing.T, rules func(workers int) []rule.Rule, scenario func(*simulation)) {
	for _, workers := range listFleetSizes() {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			simulate(t, rules(workers), func(sim *simulation) {
				sim.startFleet(workers)
				scenario(sim)
			})
		})
	}
}

// sendBurst sends a request to every worker at once, so many times, and counts the admissions.
func (sim *simulation) sendBurst(times int) (admitted int) {
	decisions := make(chan bool, times*len(sim.workers))
	for range times {
		for _, l := range sim.workers {
			sim.checks.Go(func() {
				d, _ := l.Check(context.Background(), limiter.Request{Key: "k"})
				decisions <- d.Allowed
			})
		}
	}
	for range cap(decisions) {
		if <-decisions {
			admitted++
		}
	}
	return admitted
}

func TestBurst_SmallAndStrictLimitsAreExact(t *testing.T) {
	for _, algorithm := range append(algorithms, rule.SlidingLog, rule.Concurrency) {
		for consistency, limit := range map[rule.Consistency]int64{rule.Auto: 5, rule.Strict: 500} {
			rules := newKeyRule(algorithm, limit, "1h")
			rules[0].Consistency = consistency
			t.Run(fmt.Sprint(algorithm, "/", consistency), func(t *testing.T) {
				forEachFleet(t, func(int) []rule.Rule { return rules }, func(sim *simulation) {
					if actual, expected := sim.sendBurst(2+600/len(sim.workers)), int(rules[0].Capacity()); actual != expected {
						sim.t.Errorf("%d were admitted, expected %d", actual, expected)
					}
				})
			})
		}
	}
}

func TestSlidingLog_MatchesReference(t *testing.T) {
	forEachFleet(t, func(int) []rule.Rule { return newKeyRule(rule.SlidingLog, 300, "1s") }, func(sim *simulation) {
		for _, traffic := range trafficShapes {
			if o := sim.compareWithReference(traffic, 3, 10, nil); !o.isAccurate() {
				sim.t.Errorf("%s: %v", traffic.name, o)
			}
			time.Sleep(2 * time.Second)
		}
	})
}

func TestNewKey_IsLimitedWithinOneSecond(t *testing.T) {
	forEachFleet(t, func(workers int) []rule.Rule { return newKeyRule(rule.TokenBucket, int64(100*workers), "1d") }, func(sim *simulation) {
		limit, admitted, late := float64(sim.rules[0].Limit), 0.0, 0.0
		sim.sendOpenLoop(2*limit, 1500*time.Millisecond, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
			return even.pickWorker(sim, elapsed), limiter.Request{Key: "k"}, func(d limiter.Decision) {
				if d.Allowed {
					admitted++
					late += float64(elapsed / time.Second)
				}
			}
		})
		sim.expectAtMost("the overshoot", admitted/limit-1, 0.02)
		sim.expectAtMost("admitted after the first second", late/limit, 0.0001)
	})
}

func TestEventual_NeverWaitsAndRepaysOvershoot(t *testing.T) {
	for _, algorithm := range algorithms {
		rules := newKeyRule(algorithm, 1000, "1s")
		rules[0].Consistency = rule.Eventual
		t.Run(string(algorithm), func(t *testing.T) {
			simulate(t, rules, func(sim *simulation) {
				sim.startFleet(10)
				o := sim.compareWithReference(even, 3, 20, nil)
				sim.t.Log(o)
				if o.waits > 0 || o.computeSustainedError(0) < -0.005 || o.computeSustainedError(0) > 0.02 {
					sim.t.Errorf("admitted %v", o.fleet)
				}
			})
		})
	}
}

// The key most at risk of a false refusal spends its whole burst and then exactly its rate, again and again.
func TestAuto_NeverRefusesKeyAtLimit(t *testing.T) {
	for _, algorithm := range algorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			forEachFleet(t, func(workers int) []rule.Rule { return newKeyRule(algorithm, int64(max(1000, 30*workers)), "2s") }, func(sim *simulation) {
				// A margin of a round trip, by which the store's clock may see a request later.
				tight := sim.rules[0]
				tight.Burst, tight.Limit = tight.Capacity()*99/100, tight.Limit*99/100
				for _, traffic := range trafficShapes {
					e, refused := newReferenceLimiter(tight), 0
					sim.sendOpenLoop(2*float64(tight.Limit), 8*time.Second, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
						if elapsed%(4*time.Second) > 2900*time.Millisecond || elapsed%e.window > e.window-time.Millisecond || !e.admit(elapsed) {
							return 0, limiter.Request{}, func(limiter.Decision) {}
						}
						return traffic.pickWorker(sim, elapsed), limiter.Request{Key: "k"}, func(d limiter.Decision) {
							if !d.Allowed {
								refused++
							}
						}
					})
					if refused > 0 {
						sim.t.Errorf("%s: %d were refused", traffic.name, refused)
					}
					time.Sleep(6 * time.Second)
				}
			})
		})
	}
}

func TestFaults_KeepLimit(t *testing.T) {
	faults := []struct {
		name     string
		before   func(*simulation)
		onWindow func(sim *simulation, window int)
		// firstWindow is the first window that is measured, and over the highest error allowed.
		firstWindow int
		over        float64
	}{
		{name: "skewed clocks", before: func(sim *simulation) { sim.hasSkewedClocks = true }, over: 0.02},
		// While a reply is missing, its worker decides alone, and what it admits creates no debt.
		{name: "lost replies", over: 0.05, onWindow: func(sim *simulation, _ int) { sim.fakeStore.change(func() { sim.fakeStore.replyLossRate = 0.002 }) }},
		{name: "answers later than the timeout", over: 0.02, onWindow: func(sim *simulation, _ int) {
			sim.fakeStore.change(func() { sim.fakeStore.replyDelay = 15 * time.Millisecond })
		}},
		{name: "dying workers", over: 0.02, onWindow: func(sim *simulation, window int) { sim.killWorker(window % len(sim.workers)) }},
		{name: "a restart of the store", firstWindow: 5, over: 0.02, onWindow: func(sim *simulation, window int) {
			sim.fakeStore.change(func() {
				sim.fakeStore.isDown = window == 2
				if window == 3 {
					sim.fakeStore.memory = memstore.Store{}
				}
			})
		}},
		{name: "a failover to a slower clock", firstWindow: 5, over: 0.02, onWindow: func(sim *simulation, window int) {
			sim.fakeStore.change(func() { sim.fakeStore.skew = -time.Duration(min(window/3, 1)) * time.Hour })
		}},
	}
	for _, fault := range faults {
		for _, workers := range listFleetSizes() {
			for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow} {
				for _, load := range []float64{0.8, 3} {
					t.Run(fmt.Sprintf("%s/%d workers/%s/%gx", fault.name, workers, algorithm, load), func(t *testing.T) {
						simulate(t, newKeyRule(algorithm, int64(max(1000, 25*workers)), "2s"), func(sim *simulation) {
							if fault.before != nil {
								fault.before(sim)
							}
							sim.startFleet(workers)
							o := sim.compareWithReference(even, load, 10, func(window int) {
								if fault.onWindow != nil {
									fault.onWindow(sim, window)
								}
							})
							err := o.computeSustainedError(fault.firstWindow)
							sim.t.Logf("sustained %+.2f%%", 100*err)
							if err < -0.01 || err > fault.over || load < 1 && o.refused > 0 {
								sim.t.Errorf("admitted %v, and the exact limiter %v", o.fleet, o.exact)
							}
						})
					})
				}
			}
		}
	}
}

func TestWorkerReplacement_KeepsUsage(t *testing.T) {
	forEachFleet(t, func(workers int) []rule.Rule { return newKeyRule(rule.FixedWindow, int64(400*workers), "1d") }, func(sim *simulation) {
		admitted := sim.sendBurst(5) // all of it unreported
		for i, l := range sim.workers {
			if err := l.Close(context.Background()); err != nil {
				sim.t.Fatal(err)
			}
			sim.startWorker(i)
		}
		time.Sleep(5 * time.Second)
		explanation, _ := sim.workers[0].Explain(context.Background(), limiter.Request{Key: "k"})
		if used := sim.rules[0].Limit - explanation.Rules[0].Remaining; used != int64(admitted) {
			sim.t.Errorf("%d were admitted, and %d are counted", admitted, used)
		}
	})
}

func TestNewWorker_KeepsSpentQuota(t *testing.T) {
	forEachFleet(t, func(workers int) []rule.Rule { return newKeyRule(rule.FixedWindow, int64(100*workers), "1d") }, func(sim *simulation) {
		for range sim.rules[0].Limit + 1 {
			_, _ = sim.workers[0].Check(context.Background(), limiter.Request{Key: "k"})
		}
		time.Sleep(5 * time.Second)
		if admitted := sim.sendBurst(3); admitted > 0 {
			sim.t.Errorf("the other workers admitted %d", admitted)
		}
		for i := range sim.workers {
			sim.killWorker(i)
		}
		time.Sleep(time.Second)
		if admitted := sim.sendBurst(3); admitted > 0 {
			sim.t.Errorf("their replacements admitted %d", admitted)
		}
	})
}

// A check that stops waiting is charged by the store and by the worker, until the first is undone.
func TestLateReplies_RefuseNoKeyUnderLimit(t *testing.T) {
	for _, algorithm := range algorithms {
		for _, workers := range []int{1, 3, 10} {
			t.Run(fmt.Sprint(algorithm, "/", workers, " workers"), func(t *testing.T) {
				simulate(t, newKeyRule(algorithm, 1000, "1h"), func(sim *simulation) {
					sim.startFleet(workers)
					sim.fakeStore.change(func() { sim.fakeStore.replyDelay = 15 * time.Millisecond })
					for _, perSecond := range []float64{1000, 10_000, 100_000} {
						key, sent, refused := fmt.Sprint(perSecond), int64(0), 0
						sim.sendOpenLoop(perSecond, time.Duration(1200/perSecond*1e9), func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
							sent++
							if sent > sim.rules[0].Capacity() {
								return 0, limiter.Request{}, func(limiter.Decision) {}
							}
							return even.pickWorker(sim, elapsed), limiter.Request{Key: key}, func(d limiter.Decision) {
								if !d.Allowed {
									refused++
								}
							}
						})
						if refused > 0 {
							sim.t.Errorf("at %v a second, %d were refused", perSecond, refused)
						}
					}
				})
			})
		}
	}
}
