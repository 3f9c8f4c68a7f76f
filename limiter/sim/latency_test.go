package sim

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

var (
	roundTrips    = []time.Duration{0, 2 * time.Millisecond, 8 * time.Millisecond, 20 * time.Millisecond}
	allAlgorithms = append([]rule.Algorithm{rule.SlidingLog, rule.Concurrency}, algorithms...)
)

// envoyTimeout is what remains of Envoy's 20 ms once the reply's way back is reserved.
const envoyTimeout = 15 * time.Millisecond

// sendClosedLoop sends checkCount checks for one key on connectionCount connections, each of which sends
// its next check when the last one returns.
func (sim *simulation) sendClosedLoop(key string, checkCount, connectionCount int) (admitted, degraded int64) {
	var sent, admittedCount, degradedCount atomic.Int64
	for connection := range connectionCount {
		worker := sim.workers[connection%len(sim.workers)]
		pause := time.Duration(50+sim.random.IntN(2000)) * time.Microsecond
		sim.checks.Go(func() {
			for time.Sleep(pause); sent.Add(1) <= int64(checkCount); time.Sleep(pause) {
				decision, err := sim.check(worker, limiter.Request{Key: key})
				if err != nil {
					sim.t.Error(err)
				}
				if decision.Allowed {
					admittedCount.Add(1)
				}
				if decision.Degraded {
					degradedCount.Add(1)
				}
			}
		})
	}
	sim.checks.Wait()
	return admittedCount.Load(), degradedCount.Load()
}

// newQuota returns a rule that holds its whole limit at once and refills too slowly to matter.
func newQuota(algorithm rule.Algorithm, limit int64) []rule.Rule {
	rules := newKeyRule(algorithm, limit, "30d")
	if algorithm == rule.GCRA {
		rules[0].Burst = limit
	}
	return rules
}

func TestBurst_SlowStoreKeepsLimit(t *testing.T) {
	for _, algorithm := range allAlgorithms {
		for _, roundTrip := range roundTrips {
			for _, limit := range []int64{100, 300, 1000, 3000} {
				t.Run(fmt.Sprint(algorithm, "/", roundTrip, "/", limit), func(t *testing.T) {
					simulate(t, newQuota(algorithm, limit), func(sim *simulation) {
						sim.fakeStore.roundTrip = roundTrip
						sim.startFleet(3)
						for trial := range 3 {
							admitted, degraded := sim.sendClosedLoop(fmt.Sprint(trial), int(6*limit), 200)
							if admitted < limit || admitted > limit*105/100 || degraded > 0 {
								sim.t.Errorf("admitted = %d with %d degraded, expected %d to %d with none", admitted, degraded, limit, limit*105/100)
							}
						}
					})
				})
			}
		}
	}
}

func TestSustainedLoad_SlowStoreKeepsLimit(t *testing.T) {
	for _, algorithm := range algorithms {
		for _, roundTrip := range roundTrips[2:] {
			for _, traffic := range []trafficShape{even, fastMoving} {
				t.Run(fmt.Sprint(algorithm, "/", roundTrip, "/", traffic.name), func(t *testing.T) {
					simulate(t, newKeyRule(algorithm, 1000, "1s"), func(sim *simulation) {
						sim.fakeStore.roundTrip = roundTrip
						sim.startFleet(3)
						if o := sim.compareWithReference(traffic, 0.85, 5, nil); o.refused > o.exactRefused {
							sim.t.Errorf("under the limit, refused = %v, expected %v", o.refused, o.exactRefused)
						}
						time.Sleep(5 * time.Second)
						if o := sim.compareWithReference(traffic, 3, 10, nil); o.computeSustainedError(0) < -0.005 || o.computeSustainedError(0) > 0.02 || o.degraded > 0 {
							sim.t.Errorf("%v with %v degraded, expected -0.5%% to +2%% with none", o, o.degraded)
						}
					})
				})
			}
		}
	}
}

func TestBurst_DeadlineShorterThanRoundTripUsesShare(t *testing.T) {
	for _, algorithm := range allAlgorithms {
		for _, roundTrip := range roundTrips[2:] {
			for _, limit := range []int64{100, 1000} {
				t.Run(fmt.Sprint(algorithm, "/", roundTrip, "/", limit), func(t *testing.T) {
					simulate(t, newQuota(algorithm, limit), func(sim *simulation) {
						sim.fakeStore.roundTrip, sim.callerTimeout = roundTrip, envoyTimeout
						sim.startFleet(3)
						for trial := range 3 {
							key := fmt.Sprint(trial)
							admitted, _ := sim.sendClosedLoop(key, int(6*limit), 200)
							// What the burst left is admitted once the replies have arrived.
							for range 10 {
								time.Sleep(100 * time.Millisecond)
								more, _ := sim.sendClosedLoop(key, int(limit), 3)
								admitted += more
							}
							if admitted < limit || admitted > limit*105/100 {
								sim.t.Errorf("admitted = %d, expected %d to %d", admitted, limit, limit*105/100)
							}
						}
					})
				})
			}
		}
	}
}

func TestSustainedLoad_DeadlineShorterThanRoundTrip(t *testing.T) {
	for _, algorithm := range append([]rule.Algorithm{rule.SlidingLog}, algorithms...) {
		for _, mode := range []rule.FailureMode{rule.FailOpen, rule.FailClosed} {
			for _, traffic := range []trafficShape{even, mostlyOnOne} {
				rules := newKeyRule(algorithm, 1000, "1s")
				rules[0].OnFailure, rules[0].Consistency = mode, rule.Strict
				t.Run(fmt.Sprint(algorithm, "/", mode, "/", traffic.name), func(t *testing.T) {
					simulate(t, rules, func(sim *simulation) {
						sim.fakeStore.roundTrip, sim.callerTimeout = 20*time.Millisecond, envoyTimeout
						sim.startFleet(3)
						if o := sim.compareWithReference(traffic, 0.5, 3, nil); o.refused > 0 {
							sim.t.Errorf("under the limit, refused = %v, expected 0", o.refused)
						}
						status := sim.workers[0].Status()
						if !status.Degraded || !strings.Contains(status.Cause, "deadline") || status.DegradedDecisions == 0 {
							sim.t.Errorf("Status = %+v, expected degraded by the deadline", status)
						}
						time.Sleep(15 * time.Second)
						if status := sim.workers[0].Status(); status.Degraded {
							sim.t.Errorf("when idle, Status = %+v, expected healthy", status)
						}
						// A busy worker leaves the idle ones their shares, which a sliding window loses.
						if o := sim.compareWithReference(traffic, 3, 10, nil); o.computeSustainedError(0) < -0.1 || o.computeSustainedError(0) > 0.05 {
							sim.t.Errorf("%v, expected -10%% to +5%%", o)
						}
					})
				})
			}
		}
	}
}

func TestNewWorker_SlowStoreKeepsSpentQuota(t *testing.T) {
	for _, roundTrip := range roundTrips {
		t.Run(roundTrip.String(), func(t *testing.T) {
			simulate(t, newQuota(rule.FixedWindow, 100), func(sim *simulation) {
				sim.fakeStore.roundTrip = roundTrip
				sim.startFleet(3)
				sim.sendClosedLoop("k", 600, 200)
				time.Sleep(time.Second)
				sim.killWorker(0)
				sim.killWorker(1)
				if admitted := sim.sendBurst(100); admitted != 0 {
					sim.t.Errorf("admitted = %d, expected 0", admitted)
				}
			})
		})
	}
}

// A sliding window loses the balance that is unspent at each boundary, so any lag shows in every window.
// Checks of a strict rule keep a batch in flight at all times, so the window is reported on every round trip.
func TestSlidingWindow_SlowStoreLeavesNoBalanceUnspent(t *testing.T) {
	strict := rule.Rule{ID: "strict", Scope: rule.ScopeUser, Limit: 1e9, Window: "1s", Consistency: rule.Strict}
	for _, roundTrip := range roundTrips {
		for _, load := range []float64{1.5, 3, 20} {
			t.Run(fmt.Sprint(roundTrip, "/", load), func(t *testing.T) {
				simulate(t, append(newKeyRule(rule.SlidingWindow, 500, "1s"), strict), func(sim *simulation) {
					sim.fakeStore.roundTrip = roundTrip
					sim.startFleet(3)
					end := time.Now().Add(12 * time.Second)
					for _, worker := range sim.workers {
						sim.checks.Go(func() {
							for time.Now().Before(end) {
								_, _ = sim.check(worker, limiter.Request{User: "busy"})
							}
						})
					}
					o := sim.compareWithReference(even, load, 12, nil)
					if o.computeSustainedError(2) < -0.005 || o.computeSustainedError(2) > 0.02 {
						sim.t.Errorf("error after two windows = %+.2f%%, expected -0.5%% to +2%%", 100*o.computeSustainedError(2))
					}
				})
			})
		}
	}
}

// The first worker to see a key gets a reply that shows no other demand. The others then spend the balance through the
// store before its next report.
func TestBurst_FirstWorkerHasNoLargeBudget(t *testing.T) {
	for _, algorithm := range algorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			simulate(t, newQuota(algorithm, 100), func(sim *simulation) {
				sim.startFleet(3)
				admitted := sim.sendTo(0, 12)
				time.Sleep(time.Millisecond)
				admitted += sim.sendTo(1, 100)
				admitted += sim.sendTo(0, 100)
				if admitted < 100 || admitted > 105 {
					sim.t.Errorf("admitted = %d, expected 100 to 105", admitted)
				}
			})
		})
	}
}
