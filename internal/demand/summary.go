package demand

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"slices"
)

const (
	// maxSummarySubjects bounds a stored summary at about 60 kB.
	maxSummarySubjects = 4096
	// MaxNamedSubjects is how many of the highest peaks keep their names in a stored summary.
	MaxNamedSubjects = 100
	// bucketBits makes the histogram exact up to a cost of 256, and 0.8% wide above.
	bucketBits = 8
)

// Summary describes any number of windows of one rule and shape. The zero value is empty.
type Summary struct {
	threshold float64
	// peaks holds the sampled subjects. An entry's Cost is its subject's highest in one window.
	peaks map[uint64]Entry
	// histogram groups the windows of the subjects without their own limit, by the leading bits of their cost.
	histogram map[int64]bucket
}

// bucket holds weighted sums.
type bucket struct{ windows, cost, requests float64 }

// AddWindow adds one window.
func (s *Summary) AddWindow(w *Window) {
	threshold := max(thresholdMargin*w.workerThreshold, w.cutoff)
	s.raiseThreshold(threshold)
	for id, entry := range w.entries {
		if entry.Cost == 0 || computePriority(id, entry.Cost) < threshold {
			continue
		}
		entry.Requests = max(entry.Requests, 1)
		s.addPeak(entry)
		if !entry.HasOwnLimit {
			weight := computeWeight(entry.Cost, threshold)
			shift := max(bits.Len64(uint64(entry.Cost))-bucketBits, 0)
			s.addBucket(entry.Cost>>shift<<shift, bucket{weight, weight * float64(entry.Cost), weight * float64(entry.Requests)})
		}
	}
}

// Merge adds the windows of other.
func (s *Summary) Merge(other *Summary) {
	s.raiseThreshold(other.threshold)
	for _, entry := range other.peaks {
		s.addPeak(entry)
	}
	for cost, added := range other.histogram {
		s.addBucket(cost, added)
	}
}

// raiseThreshold also allocates the maps. Peaks below the new threshold stay until listPeaks or compact.
func (s *Summary) raiseThreshold(threshold float64) {
	s.threshold = max(s.threshold, threshold)
	if s.peaks == nil {
		s.peaks = map[uint64]Entry{}
		s.histogram = map[int64]bucket{}
	}
}

func (s *Summary) addPeak(entry Entry) {
	if computePriority(entry.Counter, entry.Cost) < s.threshold {
		return
	}
	other := s.peaks[entry.Counter]
	if other.Cost > entry.Cost {
		entry, other = other, entry
	}
	entry.Name = cmp.Or(entry.Name, other.Name)
	entry.Key = cmp.Or(entry.Key, other.Key)
	s.peaks[entry.Counter] = entry
}

func (s *Summary) addBucket(cost int64, added bucket) {
	sum := s.histogram[cost]
	s.histogram[cost] = bucket{sum.windows + added.windows, sum.cost + added.cost, sum.requests + added.requests}
}

// IsSampled reports whether the figures of s are estimated from a sample of the subjects.
func (s *Summary) IsSampled() bool { return s.threshold > 0 }

// compact bounds the size of s before it is stored.
func (s *Summary) compact() {
	if len(s.peaks) > maxSummarySubjects {
		s.threshold = max(s.threshold, truncateEntries(s.peaks, maxSummarySubjects))
	}
	peaks := s.ListPeaks()
	clear(s.peaks)
	for i, peak := range peaks {
		if i < len(peaks)-MaxNamedSubjects {
			peak.Name = ""
			peak.Key = ""
		}
		s.peaks[peak.Counter] = peak.Entry
	}
}

// Peak is a sampled subject. Cost is its highest in one window, and Weight is how many subjects it represents.
type Peak struct {
	Entry
	Weight float64
}

// Peaks is ordered by ascending cost.
type Peaks []Peak

// ListPeaks returns the sampled subjects.
func (s *Summary) ListPeaks() Peaks {
	peaks := make(Peaks, 0, len(s.peaks))
	for id, entry := range s.peaks {
		if computePriority(id, entry.Cost) >= s.threshold {
			peaks = append(peaks, Peak{entry, computeWeight(entry.Cost, s.threshold)})
		}
	}
	slices.SortFunc(peaks, func(a, b Peak) int { return cmp.Or(cmp.Compare(a.Cost, b.Cost), cmp.Compare(a.Counter, b.Counter)) })
	return peaks
}

// CountSubjects returns the number of subjects that p represents.
func (p Peaks) CountSubjects() int64 {
	var total float64
	for i := range p {
		total += p[i].Weight
	}
	return int64(math.Round(total))
}

// FindPercentile returns the lowest peak that percent of the subjects do not exceed, or 0 if p is empty.
func (p Peaks) FindPercentile(percent float64) (cost int64) {
	remaining := float64(p.CountSubjects()) * percent / 100
	for i := range p {
		cost = p[i].Cost
		remaining -= p[i].Weight
		if remaining <= 0 && percent < 100 {
			break
		}
	}
	return cost
}

// SelectAbove returns the peaks that exceed limit, among the subjects without their own limit.
func (p Peaks) SelectAbove(limit int64) Peaks {
	return slices.DeleteFunc(slices.Clone(p), func(peak Peak) bool { return peak.HasOwnLimit || peak.Cost <= limit })
}

// CountRefusals returns how many requests a fixed window with that limit would have refused. It assumes that the
// requests of one subject and window have equal costs.
func (s *Summary) CountRefusals(limit int64) int64 {
	// The tolerance keeps a rounding error in the weighted sums from losing a request that fits exactly.
	const tolerance = 1e-6
	var refused float64
	for b := range maps.Values(s.histogram) {
		admittedPerWindow := math.Floor(float64(limit)*b.requests/b.cost + tolerance)
		refused += max(b.requests-admittedPerWindow*b.windows, 0)
	}
	return int64(math.Round(refused))
}
