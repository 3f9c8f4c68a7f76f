package sim

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// What was spent over a whole outage is reported in one piece, and must not be taken for a burst.
func TestOutage_RecoveryRefusesNoKeyUnderLimit(t *testing.T) {
	purposes := map[string]func(*rule.Rule){
		"open":     func(*rule.Rule) {},
		"local":    func(r *rule.Rule) { r.OnFailure = rule.FailLocal },
		"shedding": func(r *rule.Rule) { r.Purpose = rule.Capacity },
	}
	for name, change := range purposes {
		for _, algorithm := range algorithms {
			rules := func(workers int) []rule.Rule {
				rules := newKeyRule(algorithm, int64(max(500, 30*workers)), "1s")
				change(&rules[0])
				return rules
			}
			t.Run(fmt.Sprint(name, "/", algorithm), func(t *testing.T) {
				forEachFleet(t, rules, func(sim *simulation) {
					for _, duration := range []time.Duration{400 * time.Millisecond, 1700 * time.Millisecond, 4300 * time.Millisecond} {
						// To a rule that sheds, a burst is an overload.
						for _, sendBurst := range []bool{false, name != "shedding"} {
							if falseRefusals := sim.runOutage(duration, sendBurst); falseRefusals > 0 {
								sim.t.Errorf("after %s, with a burst %v: %d were refused", duration, sendBurst, falseRefusals)
							}
						}
					}
				})
			})
		}
	}
}

// An outage leaves uncounted only what refilled meanwhile, which under `open` is the whole refill at each worker.
func TestOutage_QuotaCountsAdmissions(t *testing.T) {
	for _, mode := range []rule.FailureMode{rule.FailOpen, rule.FailLocal} {
		rules := func(workers int) []rule.Rule {
			rules := newKeyRule(rule.TokenBucket, int64(2000*workers), "365d")
			rules[0].OnFailure = mode
			return rules
		}
		t.Run(string(mode), func(t *testing.T) {
			forEachFleet(t, rules, func(sim *simulation) {
				admitted := sim.sendBurst(20) // unreported when the outage begins
				sim.fakeStore.change(func() { sim.fakeStore.isDown = true })
				time.Sleep(3 * time.Second)
				admitted += sim.sendBurst(100)
				sim.fakeStore.change(func() { sim.fakeStore.isDown = false })
				time.Sleep(5 * time.Second)
				explanation, _ := sim.workers[0].Explain(context.Background(), limiter.Request{Key: "k"})
				r := sim.rules[0]
				refilled := float64(r.Limit) * 5 / r.Window.Length().Seconds()
				if mode == rule.FailOpen {
					refilled *= float64(len(sim.workers))
				}
				if computeRefusedFraction := int64(admitted) - (r.Limit - explanation.Rules[0].Remaining); computeRefusedFraction < 0 || computeRefusedFraction > int64(refilled) {
					sim.t.Errorf("of %d admitted, %d are not counted, and %.1f have refilled", admitted, computeRefusedFraction, refilled)
				}
			})
		})
	}
}

// runOutage sends a key's traffic, under its limit, through an outage, and counts the refusals that no
// failure mode explains. A burst spends a quarter of the capacity more as the outage ends.
func (sim *simulation) runOutage(duration time.Duration, sendBurst bool) (falseRefusals int) {
	const outageStart, load = time.Second, 0.6
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(5 * time.Second)))
	r, priorities := sim.rules[0].WithDefaults(), []rule.Priority{rule.High, rule.Normal, rule.Low}
	check := func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
		return even.pickWorker(sim, elapsed), limiter.Request{Key: "k", Priority: priorities[sim.random.IntN(len(priorities))]}, func(d limiter.Decision) {
			if !d.Allowed && (!d.Degraded || r.OnFailure == rule.FailOpen) {
				falseRefusals++
			}
		}
	}
	steady := load * float64(r.Limit)
	sim.sendOpenLoop(steady, outageStart, check)
	sim.fakeStore.change(func() { sim.fakeStore.isDown = true })
	sim.sendOpenLoop(steady, duration, check)
	if sendBurst {
		const duration = 10 * time.Millisecond
		sim.sendOpenLoop(float64(r.Capacity())/4/duration.Seconds(), duration, check)
	}
	sim.fakeStore.change(func() { sim.fakeStore.isDown = false })
	sim.sendOpenLoop(steady, 2*time.Second, check)
	return falseRefusals
}
