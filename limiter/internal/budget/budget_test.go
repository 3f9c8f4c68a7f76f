package budget

import (
	"math"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
)

const millisecond = algorithm.Millisecond

func newLimit(kind algorithm.Kind, amount float64) *algorithm.Limit {
	return &algorithm.Limit{Kind: kind, Amount: amount, Capacity: amount, Window: algorithm.Second}
}

func TestFormulas_WorkedExamples(t *testing.T) {
	bucket, window := newLimit(algorithm.Bucket, 1000), newLimit(algorithm.FixedWindow, 1000)
	smallBurst := &algorithm.Limit{Amount: 1000, Capacity: 100, Window: algorithm.Second}
	now := clock.Instant{Mono: 10500 * millisecond, Now: 10500 * millisecond}
	busy := FreshState{Limit: window, BusyTime: algorithm.Second, Age: 50 * millisecond, SyncedBalance: 800, Cost: 1, LocalFraction: 0.5, LocalRate: 0.001}
	slow := busy
	slow.LocalRate = 0.0001
	outranked := busy
	outranked.HigherPriorityRate = 0.004
	starting := busy
	starting.BusyTime = 5 * millisecond
	surging := starting
	surging.LocalRate = 0.01
	flooded := FreshState{Limit: bucket, BusyTime: algorithm.Second, Age: 50 * millisecond, Cost: 1, LocalFraction: 0.5, LocalRate: 0.01}
	for name, c := range map[string]struct{ actual, expected float64 }{
		"initial is 5% divided by reach":          {ComputeInitial(bucket, 5), 10},
		"initial follows a smaller burst":         {ComputeInitial(smallBurst, 5), 1},
		"initial below one request is 0":          {ComputeInitial(bucket, 51), 0},
		"initial with unknown reach is 0":         {ComputeInitial(bucket, 0), 0},
		"unreported is 2% divided by reach":       {ComputeMaxUnreported(10), 4},
		"a bucket decays at 1.5% of its rate":     {DecayUnreported(bucket, 3, 7, algorithm.Second, now), 2},
		"a window keeps usage until its boundary": {DecayUnreported(window, 3, 7, 400*millisecond, now), 7},
		"a window drops usage at its boundary":    {DecayUnreported(window, 3, 7, 600*millisecond, now), 0},
		"usage in flight":                         {ComputeInFlightUsage(3, 10, 20), 110},
		"a low balance bounds initial":            {ComputeWithoutState(10, 15, 5), 3},
		"a quarter of the balance by demand":      {busy.Compute(10, 800, 5), 100},
		"own demand bounds the budget":            {slow.Compute(10, 800, 5), 30},
		"a new burst is not extrapolated":         {starting.Compute(10, 800, 5), 15},
		"nor faster than the limit":               {surging.Compute(10, 800, 5), 15},
		"higher priorities come first":            {outranked.Compute(10, 800, 5), 75},
		"an exhausted bucket divides its refill":  {flooded.ComputeExhausted(10, 50, 0, 0.25), 25.25},
		"a surge takes its part at once":          {flooded.ComputeExhausted(10, 50, 0.9, 0), 45},
		"a permit is a tenth of 5%":               {ComputePermitBudget(bucket, 800), 5},
		"a low balance bounds a permit":           {ComputePermitBudget(bucket, 20), 2},
		"a share is an equal part":                {ComputeShare(99, 0, 3), 33},
		"a share assumes that others spent too":   {ComputeShare(66, 33, 3), 0},
	} {
		if math.Abs(c.actual-c.expected) > 1e-9 {
			t.Errorf("%s: %v, expected %v", name, c.actual, c.expected)
		}
	}
}

func TestIsExhausted_Conditions(t *testing.T) {
	bucket, window := newLimit(algorithm.Bucket, 1000), newLimit(algorithm.FixedWindow, 1000)
	for name, c := range map[string]struct {
		state    FreshState
		expected bool
	}{
		"empty bucket under overload":       {FreshState{Limit: bucket, Cost: 1, SyncedBalance: 49, FleetRate: 0.002}, true},
		"half an interval of refill":        {FreshState{Limit: bucket, Cost: 1, SyncedBalance: 51, FleetRate: 0.002}, false},
		"demand below the refill":           {FreshState{Limit: bucket, Cost: 1, FleetRate: 0.0009}, false},
		"cost above half the capacity":      {FreshState{Limit: bucket, Cost: 501, FleetRate: 0.002}, false},
		"window with one request left":      {FreshState{Limit: window, Cost: 1, Balance: 1}, false},
		"window with only its reserve left": {FreshState{Limit: window, Cost: 1, Balance: 30, Reserve: 30}, true},
	} {
		if actual := c.state.IsExhausted(); actual != c.expected {
			t.Errorf("%s: IsExhausted = %v, expected %v", name, actual, c.expected)
		}
	}
}

func TestCompute_FleetTotalKeepsInvariant(t *testing.T) {
	limit := newLimit(algorithm.FixedWindow, 10_000)
	for _, fractions := range [][]float64{{1}, {0.9, 0.05, 0.05}, {0.25, 0.25, 0.25, 0.25}} {
		for _, balance := range []float64{0, 10, 400, 10_000} {
			reach, total := float64(len(fractions)), 0.0
			for _, fraction := range fractions {
				state := FreshState{Limit: limit, BusyTime: algorithm.Second, SyncedBalance: balance, Cost: 1, LocalFraction: fraction, LocalRate: 1}
				total += state.Compute(ComputeInitial(limit, reach), balance, reach)
			}
			if bound := min(0.05*limit.Capacity+0.25*balance, 1.25*balance); total > bound+1e-9 {
				t.Errorf("fractions %v, balance %v: total = %v, expected at most %v", fractions, balance, total, bound)
			}
		}
	}
}
