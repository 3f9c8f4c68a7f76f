package demand

import (
	"cmp"
	"maps"
)

const (
	// thresholdMargin multiplies the sum of the workers' thresholds. A counter that reaches the product has about
	// that multiple of the threshold on each worker, so a worker rarely withholds its part.
	thresholdMargin = 1.5
	// maxWindowEntries bounds a stored window at about 400 kB.
	maxWindowEntries = 3 * maxReported
	// graceSeconds is how long an ended window waits for other workers after its last delta. It covers the
	// backoff of workers that reconnect after an outage.
	graceSeconds = 20
)

// OpenWindows holds the windows of one rule and shape that may still receive deltas, keyed by their end.
type OpenWindows map[int64]*Window

// Window sums the deltas of all workers.
type Window struct {
	// updatedAt is the Unix time at which the last delta arrived.
	updatedAt int64
	// workerThreshold is the sum of the workers' thresholds, and cutoff is the server's own.
	workerThreshold, cutoff float64
	entries                 map[uint64]Entry
}

// Add adds a delta that arrived at the Unix time now.
func (o OpenWindows) Add(delta *Delta, now int64) {
	w := o[delta.End]
	if w == nil {
		w = &Window{entries: map[uint64]Entry{}}
		o[delta.End] = w
	}
	w.updatedAt = now
	w.workerThreshold += max(min(delta.ThresholdIncrease, maxCost), 0)
	for _, added := range delta.Entries {
		if added.Cost < 0 || added.Requests < 0 {
			continue
		}
		previous := w.entries[added.Counter]
		if added.Requests == 0 {
			added.HasOwnLimit = previous.HasOwnLimit
		}
		added.Cost = addCosts(previous.Cost, added.Cost)
		added.Requests = addCosts(previous.Requests, added.Requests)
		added.Name = cmp.Or(added.Name, previous.Name)
		added.Key = cmp.Or(added.Key, previous.Key)
		w.entries[added.Counter] = added
	}
	if len(w.entries) > maxWindowEntries {
		w.cutoff = max(w.cutoff, truncateEntries(w.entries, maxWindowEntries*3/4))
	}
}

// truncateEntries keeps the keptCount entries with the highest priority, and returns the threshold that they reach.
func truncateEntries(entries map[uint64]Entry, keptCount int) float64 {
	priorities := make([]float64, 0, len(entries))
	for id, entry := range entries {
		priorities = append(priorities, computePriority(id, entry.Cost))
	}
	threshold := findThreshold(nil, priorities, keptCount)
	maps.DeleteFunc(entries, func(id uint64, entry Entry) bool { return computePriority(id, entry.Cost) < threshold })
	return threshold
}

// TakeCompleted removes and returns the windows that expect no more deltas at the Unix time now.
func (o OpenWindows) TakeCompleted(now int64) OpenWindows {
	completed := OpenWindows{}
	for end, w := range o {
		if now > max(end, w.updatedAt)+graceSeconds {
			completed[end] = w
			delete(o, end)
		}
	}
	return completed
}
