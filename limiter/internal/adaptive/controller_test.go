package adaptive

import (
	"math"
	"testing"
)

// modelBackend is the model of the package comment, with no randomness.
type modelBackend struct {
	knee, baseline float64
	// demand is the offered load, in requests per second.
	demand float64
	// overloadFraction of the responses signal overload, at any load.
	overloadFraction float64
}

// run feeds c the observations of the given seconds, and returns the lowest throughput as a fraction of the capacity.
func (b *modelBackend) run(c *Controller, seconds float64) (lowestThroughput float64) {
	const step = 0.05
	lowestThroughput = math.Inf(1)
	for range int(seconds / step) {
		inFlight := c.GetLimit()
		if offered := b.demand * b.baseline; offered < b.knee {
			inFlight = min(inFlight, offered)
		}
		latency := b.baseline * max(1, inFlight/b.knee)
		count := inFlight / latency * step
		w := Window{
			SquaredLatency: count * latency * latency, SlotTime: inFlight * step,
			Completed: count / (1 - b.overloadFraction), Refused: max(b.demand*step-count-1e-9, 0),
		}
		w.Overloaded = w.Completed - count
		w.Classes[0] = Class{Count: count, Latency: count * latency}
		c.Observe(&w, step)
		lowestThroughput = min(lowestThroughput, inFlight/latency/(b.knee/b.baseline))
	}
	return lowestThroughput
}

var testConfig = Config{Min: 1, Max: 1000, PropagationDelay: 0.2}

func expectLimit(t *testing.T, c *Controller, expected float64) {
	t.Helper()
	if actual := c.GetLimit(); math.Abs(actual/expected-1) > 0.1 {
		t.Errorf("limit = %.1f, expected %.1f within 10%%", actual, expected)
	}
}

func TestObserve_ConvergesFromAnyLimitAndThenHoldsThroughput(t *testing.T) {
	for _, limit := range []float64{2, 7, 20, 31, 45, 200, 900} {
		backend := modelBackend{knee: 20, baseline: 0.02, demand: 3000}
		c := New(testConfig, limit)
		backend.run(c, 10)
		expectLimit(t, c, targetInflation*backend.knee)
		if lowest := backend.run(c, 600); lowest < 0.999 {
			t.Errorf("from %.0f: lowest throughput in ten minutes = %.3f of the capacity, expected 1", limit, lowest)
		}
	}
}

func TestObserve_FollowsKneeAndBaseline(t *testing.T) {
	changes := []modelBackend{
		{knee: 10, baseline: 0.02}, {knee: 40, baseline: 0.02}, {knee: 20, baseline: 0.04}, {knee: 20, baseline: 0.01},
		{knee: 20, baseline: 0.1}, {knee: 4, baseline: 0.02},
	}
	for _, changed := range changes {
		backend := modelBackend{knee: 20, baseline: 0.02, demand: 6000}
		c := New(testConfig, 20)
		backend.run(c, 10)
		changed.demand = backend.demand
		changed.run(c, 10)
		expectLimit(t, c, targetInflation*changed.knee)
	}
}

func TestObserve_KeepsUnusedLimit(t *testing.T) {
	backend := modelBackend{knee: 20, baseline: 0.02, demand: 200}
	c := New(testConfig, 50)
	backend.run(c, 60)
	backend.baseline *= 2
	backend.run(c, 60)
	if c.GetLimit() != 50 {
		t.Errorf("limit = %.1f, expected the starting value 50", c.GetLimit())
	}
}

func TestObserve_StaysWithinBounds(t *testing.T) {
	for knee, expected := range map[float64]float64{2: 10, 200: 40} {
		backend := modelBackend{knee: knee, baseline: 0.02, demand: 30_000}
		c := New(Config{Min: 10, Max: 40}, 20)
		backend.run(c, 20)
		if actual := c.GetLimit(); actual < 10 || actual > 40 || math.Abs(actual-expected) > 5.5 {
			t.Errorf("knee %.0f: limit = %.1f, expected about %.0f", knee, actual, expected)
		}
	}
}

func TestObserve_IgnoresOverloadResponsesThatLoadDoesNotCause(t *testing.T) {
	backend := modelBackend{knee: 20, baseline: 0.02, demand: 3000, overloadFraction: 0.3}
	c := New(testConfig, 30)
	backend.run(c, 15)
	expectLimit(t, c, targetInflation*backend.knee)
}

func TestObserve_AddsMinOnceWhenNoSlotIsReleased(t *testing.T) {
	backend := modelBackend{knee: 20, baseline: 0.02, demand: 3000}
	c := New(Config{Min: 4, Max: 1000}, 30)
	backend.run(c, 10)
	for range 100 {
		c.Observe(&Window{Refused: 300, SlotTime: 0.1 * max(c.GetLimit(), 40)}, 0.1)
	}
	if math.Abs(c.GetLimit()-44) > 1e-9 {
		t.Errorf("limit = %g, expected the 40 unreleased slots plus Min", c.GetLimit())
	}
}

func TestComputeInflation_IsIndependentOfMix(t *testing.T) {
	var b baselines
	b.learn(&Window{Classes: [ClassCount]Class{{Count: 90, Latency: 0.9}, {Count: 10, Latency: 10}}}, 1, math.Inf(1))
	mostlySlow := Window{Classes: [ClassCount]Class{{Count: 10, Latency: 0.1}, {Count: 90, Latency: 90}}}
	if actual := b.computeInflation(&mostlySlow); math.Abs(actual-1) > 1e-9 {
		t.Errorf("inflation = %g, expected 1", actual)
	}
}
