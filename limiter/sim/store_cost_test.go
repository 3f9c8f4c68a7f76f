package sim

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestStoreCost_ByTrafficKind(t *testing.T) {
	for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow, rule.SlidingWindow} {
		t.Run(string(algorithm)+"/a hot key", func(t *testing.T) {
			simulate(t, newKeyRule(algorithm, 20_000, "1s"), func(sim *simulation) {
				sim.startFleet(3)
				o := sim.compareWithReference(even, 0.7, 2, nil)
				sim.expectAtMost("store operations per check", o.storeKeys/o.checks, 0.01)
			})
		})
		t.Run(string(algorithm)+"/a flood on a drained key", func(t *testing.T) {
			simulate(t, newKeyRule(algorithm, 1000, "1d"), func(sim *simulation) {
				sim.startFleet(3)
				sim.sendBurst(400)
				waits, operations := sim.sumStoreCounts()
				sim.sendOpenLoop(10_000, 3*time.Second, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
					return even.pickWorker(sim, elapsed), limiter.Request{Key: "k"}, func(limiter.Decision) {}
				})
				waitsAfter, operationsAfter := sim.sumStoreCounts()
				sim.expectAtMost("store operations per check", (operationsAfter-operations)/30_000, 0.003)
				sim.expectAtMost("checks that waited", (waitsAfter-waits)/30_000, 0.001)
			})
		})
		t.Run(string(algorithm)+"/quiet keys", func(t *testing.T) {
			keys := 2000
			if *full {
				keys = 100_000
			}
			simulate(t, newKeyRule(algorithm, 1000, "1m"), func(sim *simulation) {
				sim.config.MaxKeys = 4 * keys
				sim.startFleet(3)
				checks := 0.0
				sim.sendOpenLoop(9*float64(keys)/60, 3*time.Minute, func(elapsed time.Duration) (int, limiter.Request, func(limiter.Decision)) {
					return even.pickWorker(sim, elapsed), limiter.Request{Key: strconv.Itoa(sim.random.IntN(keys))}, func(limiter.Decision) { checks++ }
				})
				waits, operations := sim.sumStoreCounts()
				sim.expectAtMost("store operations per check", operations/checks, 0.1)
				sim.expectAtMost("checks that waited", waits/checks, 0)
			})
		})
	}
}

// One key's share of the sizing in the manual: a check every ten seconds on average, and a few keys far busier.
func TestStoreCost_ZipfKeys(t *testing.T) {
	// The bounds are the figures of docs/performance.md plus up to 25%. No worker is told the reach.
	type zipfCase struct {
		workerCount, reach       int
		maxWaited, maxOperations float64
	}
	keyCount, cases := 1000, []zipfCase{{3, 3, 0.01, 0.099}}
	if *full {
		keyCount = 20_000
		cases = append(cases, []zipfCase{{1, 1, 0.01, 0.036}, {10, 10, 0.01, 0.24}, {100, 1, 0.37, 0.7}, {100, 3, 0.55, 0.82}, {100, 100, 1, 1.05}}...)
	}
	for _, c := range cases {
		t.Run(fmt.Sprintf("a key on %d of %d workers", c.reach, c.workerCount), func(t *testing.T) {
			simulate(t, newKeyRule(rule.TokenBucket, 1000, "1m"), func(sim *simulation) {
				sim.config.MaxKeys = 4 * keyCount
				sim.startFleet(c.workerCount)
				checks, popularity := 0.0, rand.NewZipf(sim.random, 1.01, 10, uint64(keyCount-1))
				sim.sendOpenLoop(float64(keyCount)/10, 3*time.Minute, func(time.Duration) (int, limiter.Request, func(limiter.Decision)) {
					offset := sim.random.IntN(c.reach)
					key := int(popularity.Uint64())
					return (key*c.reach + offset) % c.workerCount, limiter.Request{Key: strconv.Itoa(key)}, func(limiter.Decision) { checks++ }
				})
				waits, operations := sim.sumStoreCounts()
				sim.expectAtMost("store operations per check", operations/checks, c.maxOperations)
				sim.expectAtMost("checks that waited", waits/checks, c.maxWaited)
			})
		})
	}
}
