package budget

import (
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

func TestNeedsPermit_ByLimitAndReach(t *testing.T) {
	for name, c := range map[string]struct {
		amount, reach float64
		expected      bool
	}{
		"one request for each worker":   {1000, 50, false},
		"less than one for each worker": {1000, 51, true},
		"one request for each permit":   {200, 11, true},
		"less than one for each permit": {199, 2000, false},
		"unknown reach":                 {1000, 0, false},
	} {
		if actual := NeedsPermit(newLimit(algorithm.Bucket, c.amount), c.reach); actual != c.expected {
			t.Errorf("%s: NeedsPermit = %v, expected %v", name, actual, c.expected)
		}
	}
}
