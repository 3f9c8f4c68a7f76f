package gctuning

import (
	"testing"
)

func TestComputeGCPercent(t *testing.T) {
	for liveBytes, expected := range map[uint64]int{0: 800, 32 << 20: 200, 4 << 30: 25} {
		if actual := computeGCPercent(liveBytes); actual != expected {
			t.Errorf("computeGCPercent(%d) = %d, expected %d", liveBytes, actual, expected)
		}
	}
}
