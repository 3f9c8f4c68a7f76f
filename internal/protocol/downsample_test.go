package protocol

import (
	"fmt"
	"math"
	"testing"
)

func TestDownsample_KeepsTotalWeight(t *testing.T) {
	const sampleCount, expectedWeight = 900, 1800
	for _, limit := range []int{2, 10, 100} {
		var samples []*Sample
		for i := range sampleCount {
			outcome := []Outcome{Allowed, "limit"}[2*i/sampleCount]
			samples = append(samples, &Sample{Rule: fmt.Sprint(i % 30), Outcome: outcome, Weight: float64(1 + i%3)})
		}
		kept := Downsample(nil, samples, limit)
		var weight float64
		for _, sample := range kept {
			weight += sample.Weight
		}
		if len(kept) > limit || math.Abs(weight-expectedWeight) > 1e-6 {
			t.Errorf("%d samples weigh %f, expected at most %d that weigh %d", len(kept), weight, limit, expectedWeight)
		}
	}
}
