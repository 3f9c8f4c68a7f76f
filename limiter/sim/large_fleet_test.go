package sim

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/budget"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

// In these fleets 5% of the limit is less than one request per worker, so only a permit gives a worker a budget.
const largeFleetLimit = 1000

var (
	windowAlgorithms = []rule.Algorithm{rule.TokenBucket, rule.FixedWindow, rule.SlidingWindow}
	onThreeWorkers   = trafficShape{"on three", func(sim *simulation, _ time.Duration) int { return sim.random.IntN(3) }}
)

// forEachLargeFleet runs scenario on 100 workers, and with -full on 2,000 too.
func forEachLargeFleet(t *testing.T, algorithms []rule.Algorithm, window rule.Window, scenario func(*simulation)) {
	sizes := []int{100}
	if *full {
		sizes = append(sizes, 2000)
	}
	for _, size := range sizes {
		for _, algorithm := range algorithms {
			t.Run(fmt.Sprintf("%d workers/%s", size, algorithm), func(t *testing.T) {
				simulate(t, newKeyRule(algorithm, largeFleetLimit, window), func(sim *simulation) {
					sim.startFleet(size)
					scenario(sim)
				})
			})
		}
	}
}

// selectAlgorithms returns all that can have a budget with -full, and otherwise only the given one.
func selectAlgorithms(algorithm rule.Algorithm) []rule.Algorithm {
	if *full {
		return windowAlgorithms
	}
	return []rule.Algorithm{algorithm}
}

func TestLargeFleet_KeyOnThreeWorkersRarelyWaits(t *testing.T) {
	loads := []float64{0.1, 0.3, 0.5, 0.7, 0.9}
	const keysPerLoad, minutes = 4, 3
	forEachLargeFleet(t, selectAlgorithms(rule.TokenBucket), "1m", func(sim *simulation) {
		// Each key has its own three workers, so the counts of a worker are those of one load.
		var keyIndexes []int // each key appears once per tenth of the limit
		for keyIndex := range len(loads) * keysPerLoad {
			for range int(10*loads[keyIndex/keysPerLoad] + 0.5) {
				keyIndexes = append(keyIndexes, keyIndex)
			}
		}
		references := map[int]*referenceLimiter{}
		checkCounts := make([]float64, len(loads))
		refusedCount, exactRefusedCount := 0, 0
		perSecond := float64(len(keyIndexes)) / 10 * largeFleetLimit / 60
		sim.sendOpenLoop(perSecond, minutes*time.Minute, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
			keyIndex := keyIndexes[sim.random.IntN(len(keyIndexes))]
			checkCounts[keyIndex/keysPerLoad]++
			if references[keyIndex] == nil {
				references[keyIndex] = newReferenceLimiter(sim.rules[0])
			}
			if !references[keyIndex].admit(elapsed) {
				exactRefusedCount++
			}
			return 3*keyIndex + sim.random.IntN(3), limiter.Request{Key: strconv.Itoa(keyIndex)}, func(decision limiter.Decision) {
				if !decision.Allowed {
					refusedCount++
				}
			}
		})
		if refusedCount > exactRefusedCount {
			sim.t.Errorf("refused %d checks, expected at most the exact limiter's %d", refusedCount, exactRefusedCount)
		}
		for i, load := range loads {
			var waitCount, operationCount float64
			for _, worker := range sim.workers[3*keysPerLoad*i : 3*keysPerLoad*(i+1)] {
				status := worker.Status()
				waitCount += float64(status.Waits)
				operationCount += float64(status.StoreKeys)
			}
			sim.expectAtMost(fmt.Sprintf("at %g of the limit, checks that waited", load), waitCount/checkCounts[i], 0.1)
			sim.expectAtMost(fmt.Sprintf("at %g of the limit, store operations per check", load), operationCount/checkCounts[i], 0.5)
		}
	})
}

func TestLargeFleet_FloodOnEveryWorkerKeepsBurstBound(t *testing.T) {
	// The traffic first moves through more workers than there are permits, so each holder's replica is too high.
	const visitedCount, visitTime = 30, 100 * time.Millisecond
	forEachLargeFleet(t, windowAlgorithms, "1d", func(sim *simulation) {
		admittedCount := 0
		sim.sendOpenLoop(100, visitedCount*visitTime, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
			return int(elapsed / visitTime), limiter.Request{Key: "k"}, func(decision limiter.Decision) {
				if decision.Allowed {
					admittedCount++
				}
			}
		})
		if waitCount, _ := sim.sumStoreCounts(); int(waitCount) >= admittedCount {
			sim.t.Fatalf("%.0f of %d checks waited before the flood, expected fewer", waitCount, admittedCount)
		}
		// The workers without a permit spend the whole balance before the holders get a request.
		all := sim.workers
		sim.workers = all[visitedCount:]
		admittedCount += sim.sendBurst(15)
		sim.workers = all
		admittedCount += sim.sendBurst(15)
		time.Sleep(time.Second)
		admittedCount += sim.sendBurst(15)
		const maxAdmitted = (1 + storeproto.InitialBudgetFraction) * largeFleetLimit
		sim.t.Logf("admitted %d", admittedCount)
		if admittedCount < largeFleetLimit || admittedCount > maxAdmitted {
			sim.t.Errorf("admitted %d, expected %d to %v", admittedCount, largeFleetLimit, maxAdmitted)
		}
	})
}

func TestLargeFleet_HoldsLimitWhenKeySpreadsToEveryWorker(t *testing.T) {
	forEachLargeFleet(t, selectAlgorithms(rule.FixedWindow), "5s", func(sim *simulation) {
		spreading := trafficShape{"spreading", func(sim *simulation, elapsed time.Duration) int {
			if elapsed%(10*time.Second) < 6*time.Second {
				return onThreeWorkers.pickWorker(sim, elapsed)
			}
			return even.pickWorker(sim, elapsed)
		}}
		result := sim.compareWithReference(spreading, 3, 8, nil)
		sim.t.Log(result)
		if !result.isAccurate() {
			sim.t.Errorf("admitted %v, and the exact limiter %v", result.fleet, result.exact)
		}
	})
}

// sendInTurn sends admissible checks to workers in turn, 10 ms apart, and returns the part of them that waited.
func (sim *simulation) sendInTurn(workers []*limiter.Limiter, checkCount int) (waitedFraction float64) {
	waitsBefore, _ := sim.sumStoreCounts()
	for i := range checkCount {
		if decision, err := sim.check(workers[i%len(workers)], limiter.Request{Key: "k"}); !decision.Allowed {
			sim.t.Fatalf("check %d was refused (error %v), expected an admission", i, err)
		}
		time.Sleep(10 * time.Millisecond)
	}
	waitsAfter, _ := sim.sumStoreCounts()
	return (waitsAfter - waitsBefore) / float64(checkCount)
}

// expectStoredUsage reads the store's usage through the last worker, which must have no replica.
func (sim *simulation) expectStoredUsage(expected int64) {
	sim.t.Helper()
	decision, err := sim.check(sim.workers[len(sim.workers)-1], limiter.Request{Key: "k", Peek: true})
	if actual := largeFleetLimit - decision.Remaining; actual != expected {
		sim.t.Errorf("stored usage = %d (error %v), expected %d", actual, err, expected)
	}
}

func TestLargeFleet_ExpiredPermitIsReportedAndReused(t *testing.T) {
	forEachLargeFleet(t, []rule.Algorithm{rule.FixedWindow}, "1d", func(sim *simulation) {
		const checkCount = 200
		firstWorkers, nextWorkers := sim.workers[:budget.MaxPermits], sim.workers[budget.MaxPermits:2*budget.MaxPermits]
		sim.expectAtMost("checks that waited on the first workers", sim.sendInTurn(firstWorkers, checkCount), 0.2)
		if waited := sim.sendInTurn(nextWorkers, checkCount); waited != 1 {
			sim.t.Errorf("with no permit left, %.2f of the checks waited, expected all", waited)
		}
		time.Sleep(time.Minute)
		sim.expectStoredUsage(2 * checkCount)
		sim.expectAtMost("checks that waited after the leases", sim.sendInTurn(nextWorkers, checkCount), 0.2)
	})
}

func TestLargeFleet_IdleHolderReportsUsageOfOutage(t *testing.T) {
	forEachLargeFleet(t, []rule.Algorithm{rule.FixedWindow}, "1d", func(sim *simulation) {
		const checkCount = 100
		store, holders := sim.fakeStore, sim.workers[:1]
		sim.expectAtMost("checks that waited", sim.sendInTurn(holders, checkCount), 0.05)
		store.change(func() { store.isDown = true })
		sim.sendInTurn(holders, checkCount)
		store.change(func() { store.isDown = false })
		time.Sleep(5 * time.Second)
		sim.expectStoredUsage(2 * checkCount)
	})
}
