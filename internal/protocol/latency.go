package protocol

import (
	"math"
	"slices"
	"time"
)

const (
	// LatencyBuckets is the length of a [LatencyHistogram]. Each bound is √2 times the previous one, up to about 1.5 s.
	LatencyBuckets = 48
	// minLatencyBound is about the duration of the fastest local check. Bucket numbers are stored, so it is fixed.
	minLatencyBound = 125 * time.Nanosecond
)

// LatencyHistogram counts timed decisions. Bucket i holds those that took at most LatencyBound(i).
type LatencyHistogram [LatencyBuckets]int64

var latencyBounds = func() (bounds [LatencyBuckets]time.Duration) {
	for i := range bounds {
		bounds[i] = time.Duration(math.Round(float64(minLatencyBound) * math.Exp2(float64(i)/2)))
	}
	return bounds
}()

// LatencyBound returns the upper bound of a bucket. The last bucket also holds all longer durations.
func LatencyBound(bucket int) time.Duration { return latencyBounds[bucket] }

// LatencyBucket returns the bucket that holds duration.
func LatencyBucket(duration time.Duration) int {
	bucket, _ := slices.BinarySearch(latencyBounds[:LatencyBuckets-1], duration)
	return bucket
}

// Quantile estimates a quantile, between 0 and 1, by linear interpolation. It is zero for an empty histogram.
func (h *LatencyHistogram) Quantile(fraction float64) time.Duration {
	var total int64
	for _, count := range h {
		total += count
	}
	rank := fraction * float64(total)
	var lowerBound time.Duration
	for bucket, count := range h {
		upperBound := latencyBounds[bucket]
		if count > 0 && rank <= float64(count) {
			return lowerBound + time.Duration(float64(upperBound-lowerBound)*rank/float64(count))
		}
		rank -= float64(count)
		lowerBound = upperBound
	}
	return 0
}
