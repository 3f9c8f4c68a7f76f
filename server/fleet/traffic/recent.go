package traffic

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// minRetainedSamples is how many decisions stay available for listing: 20 seconds at a server's maximum
// sampling rate, in about 4 MB. The buffer is cut back to this size when it has doubled.
const minRetainedSamples = 8192

// secondCount is a [protocol.Count] without pointers, so that the garbage collector does not scan millions of them.
type secondCount struct {
	at    uint32
	class protocol.Class
	n     int64
}

// recentTraffic holds all servers' traffic of the last [eventlog.Retention]. It is safe for concurrent use.
type recentTraffic struct {
	mu sync.RWMutex
	// counts is keyed by series.
	counts map[string][]secondCount
	tops   topsByMinute
	// samples is ordered by time. Samples from before discardedBefore may be missing.
	samples         []*protocol.Sample
	discardedBefore time.Time
	// changedMinutes holds the minutes that have received counts since their peaks were last taken, and
	// previouslyChanged those of the interval before.
	changedMinutes, previouslyChanged map[int64]bool
}

func (r *recentTraffic) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts = map[string][]secondCount{}
	r.tops = topsByMinute{}
	r.samples = nil
	r.changedMinutes = map[int64]bool{}
}

func compareSampleTimes(a, b *protocol.Sample) int { return a.At.Compare(b.At) }

// add records activity, and reports whether part of it is so old that queries may look for it in the history tables.
func (r *recentTraffic) add(activity *eventlog.Activity, now time.Time) (isLate bool) {
	lateBefore := now.Add(-model.Live / 2).Unix()
	// Late counts are kept too, if they are recent enough to have a peak.
	oldest := now.Add(-model.Hour).Unix()
	slices.SortStableFunc(activity.Samples, compareSampleTimes)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, count := range activity.Counts {
		isLate = isLate || count.At < lateBefore
		if count.At >= oldest {
			r.counts[count.Series] = append(r.counts[count.Series], secondCount{uint32(count.At), count.Class, count.N})
			r.changedMinutes[floorToStep(count.At, minuteStep)] = true
		}
	}
	for _, sample := range activity.Samples {
		isLate = isLate || sample.At.Unix() < lateBefore
		r.tops.addSample(sample)
	}
	r.insertSamplesLocked(activity.Samples)
	return isLate
}

// insertSamplesLocked merges samples, which are ordered by time, into the buffer.
func (r *recentTraffic) insertSamplesLocked(samples []*protocol.Sample) {
	if len(samples) == 0 {
		return
	}
	overlapStart, _ := slices.BinarySearchFunc(r.samples, samples[0], compareSampleTimes)
	r.samples = append(r.samples, samples...)
	slices.SortStableFunc(r.samples[overlapStart:], compareSampleTimes)
	if len(r.samples) > 2*minRetainedSamples {
		r.samples = slices.Clone(r.samples[len(r.samples)-minRetainedSamples:])
		r.discardedBefore = r.samples[0].At
	}
}

func (r *recentTraffic) markDiscarded(before time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if before.After(r.discardedBefore) {
		r.discardedBefore = before
	}
}

// prune removes the counts and top lists of the minutes that end before oldest. It keeps the counts of a minute
// that is still changing, because the workers' late reports of one second must be summed for its peak.
func (r *recentTraffic) prune(oldest int64) {
	oldest = floorToStep(oldest, minuteStep)
	r.mu.Lock()
	defer r.mu.Unlock()
	for series, counts := range r.counts {
		r.counts[series] = slices.DeleteFunc(counts, func(c secondCount) bool {
			minute := floorToStep(int64(c.at), minuteStep)
			return minute < oldest && !r.changedMinutes[minute] && !r.previouslyChanged[minute]
		})
		if len(r.counts[series]) == 0 {
			delete(r.counts, series)
		}
	}
	maps.DeleteFunc(r.tops, func(minute int64, _ map[string]*topTable) bool { return minute < oldest })
}

// scanCounts calls visit for each count of the given series from the time since.
func (r *recentTraffic) scanCounts(series []string, since int64, visit func(protocol.Count)) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, name := range series {
		for _, c := range r.counts[name] {
			if int64(c.at) >= since {
				visit(protocol.Count{At: int64(c.at), Series: name, Class: c.class, N: c.n})
			}
		}
	}
}

// scanTotals calls visit for each class of every series, with its sum over [since, until).
func (r *recentTraffic) scanTotals(since, until int64, visit func(protocol.Count)) {
	var sums [protocol.ClassCount]int64
	var usedClasses []protocol.Class
	r.mu.RLock()
	defer r.mu.RUnlock()
	for series, counts := range r.counts {
		for _, c := range counts {
			if int64(c.at) < since || int64(c.at) >= until || c.n <= 0 {
				continue
			}
			class := c.class % protocol.ClassCount
			if sums[class] == 0 {
				usedClasses = append(usedClasses, class)
			}
			sums[class] += c.n
		}
		for _, class := range usedClasses {
			visit(protocol.Count{At: since, Series: series, Class: class, N: sums[class]})
			sums[class] = 0
		}
		usedClasses = usedClasses[:0]
	}
}

// computePeaks returns the peaks of one series, by minute.
func (r *recentTraffic) computePeaks(series string) map[int64]model.Peak {
	seconds := map[int64]model.Counts{}
	r.scanCounts([]string{series}, 0, func(c protocol.Count) { seconds[c.At] = addOutcome(seconds[c.At], c.Class.Outcome(), c.N) })
	peaks := map[int64]model.Peak{}
	for second, counts := range seconds {
		minute := floorToStep(second, minuteStep)
		peaks[minute] = mergePeaks(peaks[minute], computeRate(counts, 1))
	}
	return peaks
}

// takeChangedPeaks returns every series' peaks for the minutes that have changed since the last call.
func (r *recentTraffic) takeChangedPeaks() map[store.PeakKey]model.Peak {
	r.mu.Lock()
	changedMinutes := r.changedMinutes
	r.previouslyChanged = changedMinutes
	r.changedMinutes = map[int64]bool{}
	names := slices.Collect(maps.Keys(r.counts))
	r.mu.Unlock()
	peaks := map[store.PeakKey]model.Peak{}
	for _, series := range names {
		if series == protocol.LatencySeries {
			continue
		}
		for minute, peak := range r.computePeaks(series) {
			if changedMinutes[minute] {
				peaks[store.PeakKey{Series: series, At: minute}] = peak
			}
		}
	}
	return peaks
}

// markPeaksChanged makes the next call of takeChangedPeaks return the minutes of peaks again.
func (r *recentTraffic) markPeaksChanged(peaks map[store.PeakKey]model.Peak) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range peaks {
		r.changedMinutes[key.At] = true
	}
}

// mergeTopsInto adds the samples of series from the time since to total.
func (r *recentTraffic) mergeTopsInto(total *topTable, series string, since int64) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, minute := range slices.Sorted(maps.Keys(r.tops)) {
		table := r.tops[minute][series]
		switch {
		case table == nil || minute+minuteStep <= since:
		case minute < since:
			total.merge(table.selectSince(since))
		default:
			total.merge(table)
		}
	}
}

func (r *recentTraffic) listDecisions(filter *model.Filter, limit int) model.DecisionList {
	r.mu.RLock()
	defer r.mu.RUnlock()
	list := model.DecisionList{Decisions: []protocol.Sample{}}
	for _, sample := range slices.Backward(r.samples) {
		if !matchesGroup(filter, sample) {
			continue
		}
		isMatch := matchesRequest(filter, sample)
		if isMatch && len(list.Decisions) >= limit {
			list.Truncated = true
			return list
		}
		// A sample stands for other requests of its group, which may match even if its own does not.
		list.Sampled = list.Sampled || sample.Weight > 1
		if isMatch {
			list.Decisions = append(list.Decisions, *sample)
		}
	}
	list.Since = r.discardedBefore.UTC()
	list.Expired = !r.discardedBefore.IsZero()
	return list
}
