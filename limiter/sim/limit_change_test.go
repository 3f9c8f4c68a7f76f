package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/rule"
)

// setLimit edits the rule's limit on one worker after another, as a push does.
func (sim *simulation) setLimit(limit int64) {
	sim.rules = newQuota(sim.rules[0].Algorithm, limit)
	for _, worker := range sim.workers {
		if err := worker.SetRules(sim.rules...); err != nil {
			sim.t.Fatal(err)
		}
		time.Sleep(time.Duration(sim.random.IntN(30)) * time.Millisecond)
	}
}

func TestLimitChange_KeepsUsageWithSlowStore(t *testing.T) {
	for _, algorithm := range append([]rule.Algorithm{rule.SlidingLog}, algorithms...) {
		for _, roundTrip := range roundTrips {
			t.Run(fmt.Sprint(algorithm, "/", roundTrip), func(t *testing.T) {
				simulate(t, newQuota(algorithm, 1000), func(sim *simulation) {
					sim.fakeStore.roundTrip = roundTrip
					sim.startFleet(3)
					sim.sendClosedLoop("k", 600, 30)
					for range 3 {
						sim.setLimit(100)
						sim.expectAdmitted(0, 0)
						sim.setLimit(1000)
						time.Sleep(time.Second)
					}
					sim.expectAdmitted(400, 450)
					sim.setLimit(1500)
					time.Sleep(time.Second)
					sim.expectAdmitted(450, 575)
				})
			})
		}
	}
}
