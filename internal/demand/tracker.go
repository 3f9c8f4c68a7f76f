package demand

import (
	"math"

	"github.com/weir-limiter/weir/internal/flatmap"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/rule"
)

const (
	// A worker reports up to reportedPerSecond counters for each second of a window's length, and at most
	// maxReported. On Zipf traffic that keeps estimates within about 5%.
	reportedPerSecond = 2048
	maxReported       = 8192
	// maxTrackedCounters bounds a tracker at about 20 MB.
	maxTrackedCounters = 1 << 18
	// MaxTrackedRules bounds the rules with an unfinished window, because each costs a server several writes per rollup.
	MaxTrackedRules = 1000
	// entriesPerSecond is the rate at which unfinished windows are reported, until the delay reaches maxDelaySeconds.
	entriesPerSecond = 1000
	maxDelaySeconds  = 10
)

// Tracker sums one worker's attempts in the current window of each rule. It is not safe for concurrent use.
type Tracker struct {
	// Job, if set before the first use, yields during long operations.
	Job *timeslice.Job

	windows      map[string]*trackedWindow
	counterCount int
	// deltas holds the last deltas of the windows that a rule's edit has ended.
	deltas     []Delta
	reportedAt int64
}

type trackedWindow struct {
	rule                         *rule.Rule
	shape                        string
	end                          int64
	threshold, reportedThreshold float64
	// keptCount is the number of counters whose priority reaches threshold, and capacity its maximum.
	keptCount, capacity int
	counters            flatmap.Map[trackedCounter]
	// changed lists the kept counters that have unreported attempts, and labels holds their unreported names.
	changed []uint64
	labels  map[uint64][2]string
}

// trackedCounter and its key take 32 bytes, so that no slot spans two cache lines.
type trackedCounter struct {
	cost, unreportedCost int64
	// unreportedRequests saturates, at far more than a worker decides between two reports.
	unreportedRequests              uint32
	hasOwnLimit, isChanged, isNamed bool
}

// Add records entry, without its name, under the window of r that contains the Unix time second.
func (t *Tracker) Add(r *rule.Rule, second int64, entry Entry) {
	w := t.getWindow(r, second)
	if w == nil {
		return
	}
	counter, exists := w.counters.FindOrInsert(entry.Counter)
	wasKept := exists && computePriority(entry.Counter, counter.cost) >= w.threshold
	counter.cost = addCosts(counter.cost, entry.Cost)
	counter.unreportedCost = addCosts(counter.unreportedCost, entry.Cost)
	counter.unreportedRequests = uint32(min(int64(counter.unreportedRequests)+entry.Requests, math.MaxUint32))
	if entry.Requests > 0 {
		counter.hasOwnLimit = entry.HasOwnLimit
	}
	isKept := computePriority(entry.Counter, counter.cost) >= w.threshold
	if isKept && !counter.isChanged {
		counter.isChanged = true
		w.changed = append(w.changed, entry.Counter)
	}
	if isKept && !wasKept {
		w.keptCount++
		w.limitKeptCounters()
	}
	if !exists {
		t.counterCount++
		t.limitCounters()
	}
}

// Prefetch reads the slot that Add needs for a counter of r, so that the cache misses of several calls overlap.
func (t *Tracker) Prefetch(r *rule.Rule, counterID uint64) {
	if w := t.windows[r.ID]; w != nil {
		w.counters.Prefetch(counterID)
	}
}

// getWindow returns nil if r is not measured.
func (t *Tracker) getWindow(r *rule.Rule, second int64) *trackedWindow {
	w := t.windows[r.ID]
	if w != nil && w.rule == r {
		return w
	}
	if !IsMeasurable(r) || w == nil && len(t.windows) >= MaxTrackedRules {
		return nil
	}
	shape := FormatShape(r)
	if w != nil && w.shape == shape {
		w.rule = r
		return w
	}
	if w != nil {
		t.deltas = w.appendDelta(t.deltas)
		t.counterCount -= w.counters.Len()
	}
	if t.windows == nil {
		t.windows = map[string]*trackedWindow{}
	}
	w = &trackedWindow{rule: r, shape: shape, end: findWindowEnd(r, second), labels: map[uint64][2]string{}}
	w.capacity = int(min(reportedPerSecond*GetWindowSeconds(r), maxReported))
	w.counters.Job = t.Job
	t.windows[r.ID] = w
	return w
}

func (w *trackedWindow) listPriorities(minPriority float64) (priorities []float64) {
	for id, counter := range w.counters.All() {
		if priority := computePriority(id, counter.cost); priority >= minPriority {
			priorities = append(priorities, priority)
		}
	}
	return priorities
}

// limitKeptCounters raises the threshold by a quarter of the capacity at a time, to amortize the scan.
func (w *trackedWindow) limitKeptCounters() {
	if w.keptCount > w.capacity {
		w.keptCount = w.capacity * 3 / 4
		w.threshold = findThreshold(w.counters.Job, w.listPriorities(w.threshold), w.keptCount)
	}
}

// limitCounters evicts the half of the largest window that is least likely to be reported.
func (t *Tracker) limitCounters() {
	if t.counterCount <= maxTrackedCounters {
		return
	}
	var largest *trackedWindow
	for _, w := range t.windows {
		if largest == nil || w.counters.Len() > largest.counters.Len() {
			largest = w
		}
	}
	t.counterCount -= largest.counters.Len()
	cutoff := findThreshold(t.Job, largest.listPriorities(0), largest.counters.Len()/2)
	largest.counters.DeleteFunc(func(id uint64, counter *trackedCounter) bool { return computePriority(id, counter.cost) < cutoff })
	t.counterCount += largest.counters.Len()
	largest.threshold = max(largest.threshold, cutoff)
	largest.keptCount = len(largest.listPriorities(largest.threshold))
}

// NeedsName reports whether a counter of the rule ruleID is certain to be reported, and has no name yet.
func (t *Tracker) NeedsName(ruleID string, counterID uint64) bool {
	w := t.windows[ruleID]
	if w == nil {
		return false
	}
	counter := w.counters.Find(counterID)
	return counter != nil && counter.isChanged && !counter.isNamed && float64(counter.cost) >= w.threshold
}

// SetName sets [Entry.Name] and [Entry.Key] of a counter for which [Tracker.NeedsName] holds.
func (t *Tracker) SetName(ruleID string, counterID uint64, name, key string) {
	w := t.windows[ruleID]
	w.counters.Find(counterID).isNamed = true
	w.labels[counterID] = [2]string{name, key}
}

// TakeDeltas ends the windows that end by the Unix time now, and returns their deltas. It includes those of the
// other windows if they are due, or if flushAll is set.
func (t *Tracker) TakeDeltas(now int64, flushAll bool) []Delta {
	changedCount := 0
	for _, w := range t.windows {
		changedCount += len(w.changed)
	}
	isDue := flushAll || now-t.reportedAt >= int64(min(changedCount/entriesPerSecond, maxDelaySeconds))
	if isDue {
		t.reportedAt = now
	}
	deltas := t.deltas
	t.deltas = nil
	for ruleID, w := range t.windows {
		if isDue || w.end <= now {
			deltas = w.appendDelta(deltas)
		}
		if w.end <= now {
			t.counterCount -= w.counters.Len()
			delete(t.windows, ruleID)
		}
	}
	return deltas
}

func (w *trackedWindow) appendDelta(deltas []Delta) []Delta {
	delta := Delta{Rule: w.rule.ID, Shape: w.shape, End: w.end, ThresholdIncrease: w.threshold - w.reportedThreshold}
	for _, id := range w.changed {
		w.counters.Job.Step()
		counter := w.counters.Find(id)
		if counter == nil || !counter.isChanged {
			continue // evicted
		}
		counter.isChanged = false
		if computePriority(id, counter.cost) >= w.threshold {
			label := w.labels[id]
			delta.Entries = append(delta.Entries, Entry{
				Counter: id, Cost: counter.unreportedCost, Requests: int64(counter.unreportedRequests),
				HasOwnLimit: counter.hasOwnLimit, Name: label[0], Key: label[1],
			})
			counter.unreportedCost = 0
			counter.unreportedRequests = 0
		} else {
			counter.isNamed = false
		}
	}
	w.changed = w.changed[:0]
	clear(w.labels)
	if len(delta.Entries) == 0 {
		return deltas
	}
	w.reportedThreshold = w.threshold
	return append(deltas, delta)
}
