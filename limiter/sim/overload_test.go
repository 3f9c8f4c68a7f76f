package sim

import (
	"fmt"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// stream is one kind of traffic, and its results after the first second.
type stream struct {
	request   limiter.Request
	perSecond float64
	// tenants, when set, spreads the stream over so many.
	tenants int

	offered, admitted float64
	reasons           map[limiter.Reason]int
	retryAfter        map[int64]int
}

func (s *stream) computeRefusedFraction() float64 { return 1 - s.admitted/s.offered }

// layout is how a fleet gets its traffic.
type layout struct {
	name    string
	workers int
	// isSeparated sends each stream to a worker of its own.
	isSeparated bool
}

func listLayouts() []layout {
	defaults := []layout{{"in process", 0, false}, {"3 workers", 3, false}, {"3 workers, separated", 3, true}, {"100 workers", 100, false}}
	if *full {
		return append(defaults, layout{"10 workers", 10, false}, layout{"10 workers, separated", 10, true})
	}
	return defaults
}

func forEachLayout(t *testing.T, rules []rule.Rule, scenario func(*simulation, layout)) {
	for _, l := range listLayouts() {
		t.Run(l.name, func(t *testing.T) {
			simulate(t, rules, func(sim *simulation) {
				if l.workers == 0 {
					sim.config.Store = nil
				}
				sim.startFleet(max(l.workers, 1))
				scenario(sim, l)
			})
		})
	}
}

// sendStreams offers the streams together for a second and then for span, and returns the admissions a second in span.
func (sim *simulation) sendStreams(l layout, duration time.Duration, streams ...*stream) (total float64) {
	var rate float64
	for _, s := range streams {
		rate += s.perSecond
		s.offered, s.admitted, s.reasons, s.retryAfter = 0, 0, map[limiter.Reason]int{}, map[int64]int{}
	}
	sim.sendOpenLoop(rate, time.Second+duration, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
		i := 0
		for position := sim.random.Float64() * rate; position >= streams[i].perSecond && i < len(streams)-1; i++ {
			position -= streams[i].perSecond
		}
		s, worker := streams[i], sim.random.IntN(len(sim.workers))
		if l.isSeparated {
			worker = i % len(sim.workers)
		}
		request := s.request
		if s.tenants > 0 {
			request.Tenant += strconv.Itoa(sim.random.IntN(s.tenants))
		}
		return worker, request, func(d limiter.Decision) {
			if elapsed < time.Second {
				return
			}
			s.offered++
			if d.Allowed {
				s.admitted++
				total++
			} else {
				s.reasons[d.Reason]++
				s.retryAfter[d.RetryAfterSeconds()]++
			}
		}
	})
	return total / duration.Seconds()
}

func (sim *simulation) expectWithin(name string, actual, expected, tolerance float64) {
	sim.t.Helper()
	sim.t.Logf("%s: %.1f (%+.1f%%)", name, actual, 100*(actual/expected-1))
	if math.Abs(actual/expected-1) > tolerance {
		sim.t.Errorf("%s is %.1f, expected %.1f within %g%%", name, actual, expected, 100*tolerance)
	}
}

func (sim *simulation) expectAtMost(name string, actual, maximum float64) {
	sim.t.Helper()
	sim.t.Logf("%s: %.2f%%", name, 100*actual)
	if actual > maximum {
		sim.t.Errorf("%s is %.2f%%, expected at most %g%%", name, 100*actual, 100*maximum)
	}
}

func newCapacityRule(algorithm rule.Algorithm) rule.Rule {
	return rule.Rule{ID: "capacity", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Algorithm: algorithm, Limit: 1000, Window: "1s"}
}

func newPriorityStream(priority rule.Priority, perSecond float64) *stream {
	return &stream{request: limiter.Request{Priority: priority}, perSecond: perSecond}
}

func newTenantStream(tenant string, perSecond float64) *stream {
	return &stream{request: limiter.Request{Tenant: tenant}, perSecond: perSecond}
}

func forEachCapacityAlgorithm(t *testing.T, share *rule.Share, scenario func(*simulation, layout)) {
	for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow, rule.SlidingWindow} {
		r := newCapacityRule(algorithm)
		r.Share = share
		t.Run(string(algorithm), func(t *testing.T) { forEachLayout(t, []rule.Rule{r}, scenario) })
	}
}

func TestShedding_RefusesLowestPriorityFirst(t *testing.T) {
	forEachCapacityAlgorithm(t, nil, func(sim *simulation, l layout) {
		critical, high, normal, low := newPriorityStream(rule.Critical, 100), newPriorityStream(rule.High, 400), newPriorityStream(rule.Normal, 1000), newPriorityStream(rule.Low, 2000)
		sim.expectWithin("the total", sim.sendStreams(l, 12*time.Second, high, normal, low, critical), 1000, 0.03)
		sim.expectAtMost("critical lost", critical.computeRefusedFraction(), 0)
		sim.expectAtMost("high lost", high.computeRefusedFraction(), 0.01)
		sim.expectAtMost("low's part of the limit", low.admitted/12_000, 0.02)
		if len(low.reasons) != 1 || low.reasons[limiter.Shed] == 0 {
			sim.t.Errorf("low was refused for %v", low.reasons)
		}
		for seconds, count := range low.retryAfter {
			if float64(count) > low.offered/2 {
				sim.t.Errorf("%d of %v were told to come back after %d s", count, low.offered, seconds)
			}
		}
		normal.perSecond, low.perSecond = 100, 200
		sim.sendStreams(l, time.Second, high, normal, low, critical)
		maxRefusedAfterwards := 0.01
		if l.workers >= 100 {
			maxRefusedAfterwards = 0.03 // so large a fleet exchanges demand less often, and sees the overload end later
		}
		sim.expectAtMost("low lost a second after the overload", low.computeRefusedFraction(), maxRefusedAfterwards)
	})
}

// The first window of the overload fills the log in a burst, which expires as one too.
func TestShedding_SlidingLogAfterBurst(t *testing.T) {
	forEachLayout(t, []rule.Rule{newCapacityRule(rule.SlidingLog)}, func(sim *simulation, l layout) {
		high, normal, low := newPriorityStream(rule.High, 400), newPriorityStream(rule.Normal, 800), newPriorityStream(rule.Low, 800)
		sim.expectWithin("the total", sim.sendStreams(l, 4*time.Second, high, normal, low), 1000, 0.05)
		sim.expectAtMost("high lost", high.computeRefusedFraction(), 0.05)
		sim.expectAtMost("low's part of the limit", low.admitted/4000, 0.02)
		normal.perSecond, low.perSecond = 100, 200
		sim.sendStreams(l, time.Second, high, normal, low)
		sim.expectAtMost("low lost a second after the overload", low.computeRefusedFraction(), 0.03)
	})
}

func TestShedding_RefusesNothingUnderLimit(t *testing.T) {
	forEachCapacityAlgorithm(t, &rule.Share{By: "tenant"}, func(sim *simulation, l layout) {
		high, low, large := newPriorityStream(rule.High, 300), newPriorityStream(rule.Low, 200), newTenantStream("large", 350)
		sim.sendStreams(l, 3*time.Second, high, low, large)
		sim.expectAtMost("lost", high.computeRefusedFraction()+low.computeRefusedFraction()+large.computeRefusedFraction(), 0)
	})
}

func TestShares_SingleTenantGetsWholeLimit(t *testing.T) {
	forEachCapacityAlgorithm(t, &rule.Share{By: "tenant"}, func(sim *simulation, l layout) {
		alone := newTenantStream("alone", 3000)
		alone.request.Priority = rule.Low
		sim.expectWithin("low alone", sim.sendStreams(l, 4*time.Second, alone), 1000, 0.02)
		if alone.reasons[limiter.OverShare] > 0 {
			sim.t.Errorf("with nobody to share with, it was refused for %v", alone.reasons)
		}
	})
}

func TestShares_FollowWeights(t *testing.T) {
	forEachCapacityAlgorithm(t, &rule.Share{By: "tenant", Weights: map[string]float64{"a": 3}}, func(sim *simulation, l layout) {
		a, b, c := newTenantStream("a", 1000), newTenantStream("b", 3000), newTenantStream("c", 600)
		sim.sendStreams(l, 6*time.Second, a, b, c)
		sim.expectWithin("a", a.admitted/6, 600, 0.05)
		sim.expectWithin("b", b.admitted/6, 200, 0.05)
		sim.expectWithin("c", c.admitted/6, 200, 0.05)
		if b.reasons[limiter.OverShare] < b.reasons[limiter.Shed] {
			sim.t.Errorf("b was refused for %v", b.reasons)
		}
		if shares := sim.workers[0].Shares(); len(shares) == 0 || l.isSeparated && shares[0].Tenant != "a" || !l.isSeparated && shares[0].Tenant != "b" {
			sim.t.Errorf("the shares are %+v", shares)
		}
	})
}

func TestShares_ProtectTenantBelowShare(t *testing.T) {
	forEachCapacityAlgorithm(t, &rule.Share{By: "tenant"}, func(sim *simulation, l layout) {
		quiet, noisy := newTenantStream("quiet", 400), newTenantStream("noisy", 20_000)
		sim.expectWithin("the total", sim.sendStreams(l, 3*time.Second, quiet, noisy), 1000, 0.03)
		sim.expectAtMost("quiet lost", quiet.computeRefusedFraction(), 0.01)
	})
}

func TestShares_ProtectManySmallTenants(t *testing.T) {
	r := newCapacityRule(rule.TokenBucket)
	r.Limit, r.Share = 10_000, &rule.Share{By: "tenant"}
	forEachLayout(t, []rule.Rule{r}, func(sim *simulation, l layout) {
		smallTenants, noisy := newTenantStream("t", 8000), newTenantStream("noisy", 15_000)
		smallTenants.tenants = 100_000
		sim.expectWithin("the total", sim.sendStreams(l, 2*time.Second, smallTenants, noisy), 10_000, 0.03)
		sim.expectAtMost("small tenants lost", smallTenants.computeRefusedFraction(), 0.01)
	})
}

func TestShedding_IgnoresRefusalsOfOtherRules(t *testing.T) {
	for _, consistency := range []rule.Consistency{rule.Auto, rule.Strict} {
		plan := rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 100, Window: "1s", Consistency: consistency}
		t.Run(fmt.Sprint(consistency), func(t *testing.T) {
			forEachLayout(t, []rule.Rule{newCapacityRule(rule.FixedWindow), plan}, func(sim *simulation, l layout) {
				noisy, low := newTenantStream("noisy", 5000), newPriorityStream(rule.Low, 700)
				noisy.request.Priority = rule.High
				sim.sendStreams(l, 3*time.Second, noisy, low)
				sim.expectAtMost("low lost", low.computeRefusedFraction(), 0)
			})
		})
	}
}
