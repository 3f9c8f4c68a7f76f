package sim

import (
	"flag"
	"fmt"
	"math"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

var trace = flag.Bool("trace", false, "log each second of the adaptive scenarios")

// The backend of most scenarios serves 500 requests a second.
const (
	backendServers     = 20
	backendServiceTime = 40 * time.Millisecond
	// convergenceTime is allowed after a start or a change, and measurementTime follows it.
	convergenceTime, measurementTime = 10 * time.Second, 4 * time.Second
)

func newBackendRule(limit int64) rule.Rule {
	return rule.Rule{
		ID: "backend", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Algorithm: rule.Concurrency, Limit: limit, Window: "30s",
		Adaptive: &rule.Adaptive{Min: 1, Max: 1000},
	}
}

// forEachFleetSize runs scenario with 10 workers. With -full or includesAll, it also runs it with 1 and 100.
func forEachFleetSize(t *testing.T, r rule.Rule, includesAll bool, scenario func(*backendDriver)) {
	sizes := []int{10}
	if *full || includesAll {
		sizes = []int{1, 10, 100}
	}
	for _, size := range sizes {
		t.Run(fmt.Sprint(size, " workers"), func(t *testing.T) { simulateBackend(t, []rule.Rule{r}, size, scenario) })
	}
}

// simulateBackend starts with three times the backend's capacity, a tenth of it at high priority.
func simulateBackend(t *testing.T, rules []rule.Rule, workers int, scenario func(*backendDriver)) {
	simulate(t, rules, func(sim *simulation) {
		sim.startFleet(workers)
		d := &backendDriver{sim: sim, backend: newBackend(backendServers, backendServiceTime), shape: even}
		d.loads = []*workload{
			{request: limiter.Request{Priority: rule.High}, perSecond: 0.3 * d.backend.getCapacity()},
			{perSecond: 2.7 * d.backend.getCapacity()},
		}
		scenario(d)
	})
}

func (d *backendDriver) listLimits() (limits []int64) {
	for _, l := range d.sim.workers {
		for _, stats := range l.ConcurrencyStats() {
			limits = append(limits, stats.Limit)
		}
	}
	return limits
}

func (d *backendDriver) converge() {
	for second := range int(convergenceTime / time.Second) {
		result := d.send(time.Second)
		if *trace {
			d.sim.t.Logf("  %2d s: limit %d, goodput %.0f, p99 %s", second+1, d.listLimits()[0], result.computeGoodput(), result.computeP99().Round(time.Millisecond))
		}
	}
}

// expectProtected converges, and then checks goodput, latency and the loss of the first load.
func (d *backendDriver) expectProtected(phase string) {
	t := d.sim.t
	t.Helper()
	d.converge()
	result := d.send(measurementTime)
	goodput, inflation := result.computeGoodput()/d.backend.getCapacity(), float64(result.computeP99())/float64(d.backend.getUnloadedP99())
	limits := d.listLimits()
	d.mu.Lock()
	highLoss := d.loads[0].result.computeRefusedFraction()
	d.mu.Unlock()
	t.Logf("%s: limit %d to %d, goodput %.1f%% of capacity, p99 %.2f times unloaded, high priority lost %.2f%%",
		phase, slices.Min(limits), slices.Max(limits), 100*goodput, inflation, 100*highLoss)
	if goodput < 0.9 || inflation > 3 || highLoss >= 0.01 {
		t.Errorf("%s: expected a goodput of at least 90%%, a p99 of at most 3 times unloaded, and a loss under 1%%", phase)
	}
}

func TestAdaptive_ConvergesFromWrongLimit(t *testing.T) {
	for _, limit := range []int64{backendServers / 10, backendServers * 10} {
		t.Run(fmt.Sprint("from ", limit), func(t *testing.T) {
			forEachFleetSize(t, newBackendRule(limit), limit > backendServers, func(d *backendDriver) { d.expectProtected("start") })
		})
	}
}

func TestAdaptive_FollowsCapacity(t *testing.T) {
	changes := map[string]func(b *backend, factor float64){
		"servers":      func(b *backend, factor float64) { b.resize(int(float64(len(b.freeAt)) * factor)) },
		"service time": func(b *backend, factor float64) { b.serviceTime = time.Duration(float64(b.serviceTime) / factor) },
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			forEachFleetSize(t, newBackendRule(backendServers), false, func(d *backendDriver) {
				d.converge()
				change(d.backend, 0.5)
				d.expectProtected("halved")
				change(d.backend, 2)
				d.expectProtected("doubled")
			})
		})
	}
}

func TestAdaptive_BelowCapacityRefusesNothingAndDoesNotGrow(t *testing.T) {
	const startingLimit = 5 * backendServers
	forEachFleetSize(t, newBackendRule(startingLimit), false, func(d *backendDriver) {
		d.loads[1].perSecond = 0.5 * d.backend.getCapacity()
		result := d.send(convergenceTime)
		if limit := slices.Max(d.listLimits()); result.refused > 0 || limit != startingLimit {
			d.sim.t.Errorf("at 80%% of capacity: refused %.0f with a limit of %d, expected 0 and %d", result.refused, limit, startingLimit)
		}
	})
}

func TestAdaptive_RefusesNothingAfterOverloadEnds(t *testing.T) {
	forEachFleetSize(t, newBackendRule(backendServers), false, func(d *backendDriver) {
		d.converge()
		d.loads[1].perSecond = 0.5 * d.backend.getCapacity()
		d.send(3 * time.Second)
		if result := d.send(convergenceTime); result.refused > 0 {
			d.sim.t.Errorf("at 80%% of capacity: refused %.0f of %.0f, expected 0", result.refused, result.offered)
		}
	})
}

func TestAdaptive_HasNoPeriodicDropAndNoStoreWaits(t *testing.T) {
	forEachFleetSize(t, newBackendRule(backendServers), false, func(d *backendDriver) {
		d.loads[1].perSecond = 1.5 * d.backend.getCapacity()
		d.converge()
		seconds := 30
		if *full {
			seconds = 120
		}
		lowest := math.Inf(1)
		for range seconds {
			result := d.send(time.Second)
			lowest = min(lowest, result.computeGoodput()/d.backend.getCapacity())
		}
		waits, _ := d.sim.sumStoreCounts()
		d.sim.t.Logf("lowest goodput of %d seconds: %.1f%%", seconds, 100*lowest)
		if lowest < 0.9 || waits > 0 {
			d.sim.t.Errorf("lowest goodput = %.2f and %.0f checks waited for the store, expected at least 0.9 and 0", lowest, waits)
		}
	})
}

func TestAdaptive_IgnoresEndpointMix(t *testing.T) {
	simulateBackend(t, []rule.Rule{newBackendRule(backendServers)}, 10, func(d *backendDriver) {
		const slowFactor = 10
		d.backend.serviceTime = 10 * time.Millisecond
		fast := &workload{request: limiter.Request{Endpoint: "/users/1"}}
		slow := &workload{request: limiter.Request{Endpoint: "/reports/1"}, serviceFactor: slowFactor}
		d.loads = []*workload{fast, slow}
		for _, slowWork := range []float64{0.5, 0.95, 0.3} {
			fast.perSecond = 2 * (1 - slowWork) * d.backend.getCapacity()
			slow.perSecond = 2 * slowWork * d.backend.getCapacity() / slowFactor
			if slowWork == 0.5 {
				d.converge()
			}
			d.send(measurementTime) // with no time to converge: the mix alone must not move the limit
			d.mu.Lock()
			utilization := (fast.result.computeGoodput() + slowFactor*slow.result.computeGoodput()) / d.backend.getCapacity()
			d.mu.Unlock()
			if limit := d.listLimits()[0]; utilization < 0.9 || limit > 2.5*backendServers {
				d.sim.t.Errorf("slow work %.2f: utilization = %.2f and limit = %d, expected at least 0.9 and at most 50", slowWork, utilization, limit)
			}
		}
	})
}

func TestAdaptive_IgnoresFastErrors(t *testing.T) {
	for _, status := range []int{http.StatusNotFound, http.StatusInternalServerError, http.StatusServiceUnavailable} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			simulateBackend(t, []rule.Rule{newBackendRule(backendServers)}, 3, func(d *backendDriver) {
				d.converge()
				d.loads = append(d.loads, &workload{perSecond: 2 * d.backend.getCapacity(), errorStatus: status})
				d.expectProtected("with errors")
			})
		})
	}
}

func TestAdaptive_FollowsOverloadResponses(t *testing.T) {
	simulateBackend(t, []rule.Rule{newBackendRule(10 * backendServers)}, 1, func(d *backendDriver) {
		d.backend.hasNoQueue = true
		d.loads = d.loads[1:]
		d.converge()
		result := d.send(convergenceTime)
		goodput, errorRate := result.computeGoodput()/d.backend.getCapacity(), result.failed/result.offered
		d.sim.t.Logf("goodput %.1f%%, 503 for %.1f%% of the offered requests", 100*goodput, 100*errorRate)
		if goodput < 0.9 || errorRate > 0.2 {
			d.sim.t.Error("expected a goodput of at least 90%, and 503 for at most 20%, where no limit gives 63%")
		}
	})
}

func TestAdaptive_ToleratesVariableLatency(t *testing.T) {
	forEachFleetSize(t, newBackendRule(10*backendServers), false, func(d *backendDriver) {
		d.backend.sigma = 0.8
		d.expectProtected("start")
	})
}

func TestAdaptive_KeepsSharesInOutage(t *testing.T) {
	forEachFleetSize(t, newBackendRule(10*backendServers), false, func(d *backendDriver) {
		store := d.sim.fakeStore
		d.converge()
		store.change(func() { store.isDown = true })
		d.expectProtected("outage")
		store.change(func() { store.isDown = false })
		d.backend.resize(backendServers / 2)
		d.expectProtected("halved after the outage")
	})
}

func TestAdaptive_SurvivesLossOfEveryWorker(t *testing.T) {
	simulateBackend(t, []rule.Rule{newBackendRule(10 * backendServers)}, 3, func(d *backendDriver) {
		d.converge()
		for i := range d.sim.workers {
			d.sim.checks.Wait()
			d.sim.killWorker(i)
			d.send(time.Second)
		}
		d.backend.resize(backendServers / 2)
		d.expectProtected("halved after the restarts")
	})
}

func TestAdaptive_UnevenTraffic(t *testing.T) {
	simulateBackend(t, []rule.Rule{newBackendRule(10 * backendServers)}, 10, func(d *backendDriver) {
		d.shape = mostlyOnOne
		d.expectProtected("90% on one worker")
	})
}

func TestAdaptive_SettledOnAnotherWorker(t *testing.T) {
	simulateBackend(t, []rule.Rule{newBackendRule(10 * backendServers)}, 3, func(d *backendDriver) {
		d.settlesElsewhere = true
		d.expectProtected("start")
	})
}

func TestAdaptive_WithQueue(t *testing.T) {
	r := newBackendRule(10 * backendServers)
	r.Queue = &rule.Queue{MaxWait: "50ms"}
	forEachFleetSize(t, r, false, func(d *backendDriver) { d.expectProtected("start") })
}

func TestConcurrencyShare_DividesSlotsByWeight(t *testing.T) {
	for _, isAdaptive := range []bool{false, true} {
		t.Run(fmt.Sprint("adaptive=", isAdaptive), func(t *testing.T) {
			r := newBackendRule(2 * backendServers)
			r.Share = &rule.Share{By: rule.AttrTenant, Weights: map[string]float64{"large": 3}}
			if !isAdaptive {
				r.Adaptive = nil
			}
			forEachFleetSize(t, r, false, func(d *backendDriver) {
				const slowFactor = 2
				capacity := d.backend.getCapacity()
				quiet := &workload{request: limiter.Request{Tenant: "quiet"}, perSecond: capacity / 10}
				large := &workload{request: limiter.Request{Tenant: "large"}, perSecond: 1.5 * capacity}
				flooding := &workload{request: limiter.Request{Tenant: "flooding"}, perSecond: 2 * capacity, serviceFactor: slowFactor}
				d.loads = []*workload{quiet, large, flooding}
				d.converge()
				d.send(convergenceTime)
				d.mu.Lock()
				defer d.mu.Unlock()
				sumSlotTime := func(load *workload) (sum float64) {
					for _, latency := range load.result.latencies {
						sum += latency.Seconds()
					}
					return sum
				}
				ratio, loss := sumSlotTime(large)/sumSlotTime(flooding), quiet.result.computeRefusedFraction()
				d.sim.t.Logf("slots of weight 3 over weight 1: %.2f; the quiet tenant lost %.1f%%", ratio, 100*loss)
				if math.Abs(ratio/3-1) > 0.2 || loss > 0.03 {
					d.sim.t.Error("expected a ratio within 20% of 3, and a loss of at most 3%")
				}
			})
		})
	}
}

// With -full, TestAdaptive_Comparison prints the table in docs/performance.md.
func TestAdaptive_Comparison(t *testing.T) {
	names := []string{"none", "adaptive"}
	if *full {
		names = append(names, "20", "30", "40", "50", "60")
	}
	inflationByLimit := map[string]float64{}
	for _, name := range names {
		r := newBackendRule(10 * backendServers)
		if _, err := fmt.Sscan(name, &r.Limit); err == nil {
			r.Adaptive = nil
		} else if name == "none" {
			r.Action = rule.Off
		}
		row := fmt.Sprintf("%8s", name)
		for _, servers := range []int{backendServers / 2, backendServers, backendServers * 2} {
			simulateBackend(t, []rule.Rule{r}, 10, func(d *backendDriver) {
				d.backend.resize(servers)
				d.send(convergenceTime)
				result := d.send(measurementTime)
				inflationByLimit[name] = max(inflationByLimit[name], float64(result.computeP99())/float64(d.backend.getUnloadedP99()))
				row += fmt.Sprintf(" | %3.0f%% %8s high %4.1f%%", 100*result.computeGoodput()/d.backend.getCapacity(),
					result.computeP99().Round(time.Millisecond), 100*d.loads[0].result.computeRefusedFraction())
			})
		}
		t.Log(row)
	}
	if inflationByLimit["adaptive"] > 3 || inflationByLimit["none"] <= 3 {
		t.Errorf("p99 over unloaded = %v, expected at most 3 for adaptive and more for none", inflationByLimit)
	}
}

// The backend and the load are those of the scenario in package chaos.
func TestAdaptive_GrowsFromOneSlot(t *testing.T) {
	simulateBackend(t, []rule.Rule{newBackendRule(1)}, 3, func(d *backendDriver) {
		d.backend = newBackend(16, 60*time.Millisecond)
		d.backend.sigma = 0.02
		d.loads[0].perSecond = 0.3 * d.backend.getCapacity()
		d.loads[1].perSecond = 2.7 * d.backend.getCapacity()
		d.expectProtected("start")
	})
}
