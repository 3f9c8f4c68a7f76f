package stats

import "math/rand/v2"

const (
	// samplesPerStride is how many samples a sampler takes before it halves its rate. A rule with up to this
	// many decisions per second is sampled completely, and one with a million yields about 1,650 samples.
	samplesPerStride = 128
	// maxStrideShift keeps the stride within a uint32. Reaching it takes 134 million decisions in a second.
	maxStrideShift = 20
)

// sampler takes every decision at first, and exponentially fewer as the second goes on, so that heavy traffic
// costs one decrement per decision. The zero value starts a second.
type sampler struct {
	skipCount   uint32
	sampleCount uint32
}

// shouldSample consumes one decision. If it returns true, the caller must call [sampler.advance].
func (s *sampler) shouldSample() bool {
	if s.skipCount > 0 {
		s.skipCount--
		return false
	}
	return true
}

// advance returns the weight of the current sample and schedules the next. The gap is random, so that
// periodic traffic does not alias.
func (s *sampler) advance() (weight float64) {
	weight = float64(s.computeStride())
	s.sampleCount++
	s.skipCount = rand.N(2*s.computeStride() - 1)
	return weight
}

// computeStride returns the mean number of decisions per sample.
func (s *sampler) computeStride() uint32 {
	return 1 << min(s.sampleCount/samplesPerStride, maxStrideShift)
}
