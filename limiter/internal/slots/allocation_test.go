package slots

import (
	"math"
	"testing"
)

func TestComputeSlots_MatchesErlangFormula(t *testing.T) {
	tests := []struct{ offered, target, expected float64 }{
		{1, 0.5, 1},    // one slot is in use offered/(1+offered) of the time
		{2, 1.2, 2},    // the terms are 1, 2 and 2, so the mean is (2+4)/5
		{1, 0.2, 0.25}, // a quarter of the arrivals get the slot: 0.25/1.25
		{3, 0, 0},
		{3, 3, 10}, // no number of slots carries all of the demand
	}
	for _, test := range tests {
		if actual := computeSlots(test.offered, test.target, 10); math.Abs(actual-test.expected) > 1e-9 {
			t.Errorf("computeSlots(%g, %g) = %g, expected %g", test.offered, test.target, actual, test.expected)
		}
	}
}
