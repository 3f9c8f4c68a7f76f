package sim

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/memstore"
	"github.com/weir-limiter/weir/rule"
)

var rateAlgorithms = append([]rule.Algorithm{rule.SlidingLog}, algorithms...)

// runWithQuota runs scenario on three workers for each algorithm and consistency, with a limit of 1,000.
func runWithQuota(t *testing.T, scenario func(*simulation)) {
	for _, algorithm := range rateAlgorithms {
		for _, consistency := range []rule.Consistency{rule.Auto, rule.Strict} {
			rules := newQuota(algorithm, 1000)
			rules[0].Consistency = consistency
			t.Run(fmt.Sprint(algorithm, "/", consistency), func(t *testing.T) {
				simulate(t, rules, func(sim *simulation) {
					sim.startFleet(3)
					scenario(sim)
				})
			})
		}
	}
}

func (sim *simulation) flushStore() {
	sim.fakeStore.change(func() { sim.fakeStore.memory = memstore.Store{} })
}

// sendTo sends checkCount checks to one worker in turn, and returns how many were admitted.
func (sim *simulation) sendTo(worker, checkCount int) (admitted int) {
	for range checkCount {
		if decision, _ := sim.check(sim.workers[worker], limiter.Request{Key: "k"}); decision.Allowed {
			admitted++
		}
	}
	return admitted
}

func (sim *simulation) expectAdmitted(minimum, maximum int64) {
	sim.t.Helper()
	if admitted, _ := sim.sendClosedLoop("k", 2000, 30); admitted < minimum || admitted > maximum {
		sim.t.Errorf("admitted = %d, expected %d to %d", admitted, minimum, maximum)
	}
}

func TestDataLoss_RestoresSpentQuota(t *testing.T) {
	runWithQuota(t, func(sim *simulation) {
		sim.expectAdmitted(1000, 1050)
		sim.flushStore()
		sim.expectAdmitted(0, 0)
	})
}

func TestDataLoss_RestoresForWorkersWithoutReplica(t *testing.T) {
	runWithQuota(t, func(sim *simulation) {
		sim.sendTo(0, 600)
		time.Sleep(5 * time.Second)
		sim.flushStore()
		time.Sleep(time.Second)
		if admitted := sim.sendTo(1, 1000); admitted < 400 || admitted > 450 {
			sim.t.Errorf("admitted = %d, expected 400 to 450", admitted)
		}
	})
}

func TestDataLoss_AddsOutageUsageToRestoredUsage(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			simulate(t, newQuota(algorithm, 1000), func(sim *simulation) {
				sim.startFleet(3)
				sim.sendClosedLoop("k", 300, 3)
				sim.fakeStore.change(func() { sim.fakeStore.isDown = true })
				time.Sleep(time.Second)
				for worker := range 3 {
					sim.sendTo(worker, 100)
				}
				sim.flushStore()
				sim.fakeStore.change(func() { sim.fakeStore.isDown = false })
				time.Sleep(5 * time.Second)
				sim.expectAdmitted(400, 450)
			})
		})
	}
}

func TestRestore_KeepsRefundAndReset(t *testing.T) {
	runWithQuota(t, func(sim *simulation) {
		sim.expectAdmitted(1000, 1050)
		if err := sim.workers[0].Reset(context.Background(), "r", limiter.Request{Key: "k"}); err != nil {
			sim.t.Fatal(err)
		}
		time.Sleep(time.Second) // the other workers keep their replicas
		admitted, _ := sim.sendClosedLoop("k", 1000, 3)
		if admitted != 1000 {
			sim.t.Errorf("after the reset, admitted = %d, expected 1000", admitted)
		}
		time.Sleep(time.Second)
		if err := sim.workers[1].Refund(context.Background(), limiter.Request{Key: "k", Cost: 300}); err != nil {
			sim.t.Fatal(err)
		}
		time.Sleep(time.Second)
		sim.expectAdmitted(300, 350)
	})
}

func TestRestore_IgnoresUsageAssumedOfOtherWorkers(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		rules := newQuota(algorithm, 1000)
		rules[0].OnFailure = rule.FailLocal
		t.Run(string(algorithm), func(t *testing.T) {
			simulate(t, rules, func(sim *simulation) {
				sim.startFleet(3)
				sim.fakeStore.change(func() { sim.fakeStore.isDown = true })
				time.Sleep(time.Second)
				sim.sendTo(0, 200)
				time.Sleep(time.Minute)
				sim.fakeStore.change(func() { sim.fakeStore.isDown = false })
				time.Sleep(5 * time.Second)
				sim.expectAdmitted(800, 850)
			})
		})
	}
}

func TestLoadCounters_ReportsOutageUsageOnce(t *testing.T) {
	for _, algorithm := range rateAlgorithms {
		t.Run(string(algorithm), func(t *testing.T) {
			simulate(t, newQuota(algorithm, 1000), func(sim *simulation) {
				sim.startFleet(3)
				sim.fakeStore.change(func() { sim.fakeStore.isDown = true })
				time.Sleep(time.Second)
				saved := make([]bytes.Buffer, len(sim.workers))
				for i, worker := range sim.workers {
					sim.sendTo(i, 200)
					if worker.Close(context.Background()) == nil {
						sim.t.Error("Close = nil, expected an error for the unreported usage")
					}
					if err := worker.SaveCounters(&saved[i]); err != nil {
						sim.t.Fatal(err)
					}
				}
				sim.fakeStore.change(func() { sim.fakeStore.isDown = false })
				for i := range sim.workers {
					sim.startWorker(i)
					if err := sim.workers[i].LoadCounters(&saved[i]); err != nil {
						sim.t.Fatal(err)
					}
				}
				time.Sleep(5 * time.Second)
				sim.expectAdmitted(400, 450)
			})
		})
	}
}
