package ruleset

import (
	"sync"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/rule"
)

const (
	// rebalanceRefills is how many full refills a Rebalance lasts. A sliding window remembers usage for two.
	rebalanceRefills = 2
	// maxStartedCounters bounds a Rebalance at about 2 MB. Forgetting a counter costs one store operation.
	maxStartedCounters = 1 << 16
)

// Rebalance records an edit of a rule's number of subcounters. Until it expires, the first check of each counter
// moves its usage to the new subcounters. It is safe for concurrent use.
type Rebalance struct {
	// MaxCount is the highest number of subcounters before and after the recent edits.
	MaxCount int
	// EditID is the same on all workers that got the edit in the same revision.
	EditID uint64
	// ExpiresAt is the monotonic time by which earlier usage has refilled.
	ExpiresAt algorithm.Micros

	mu      sync.Mutex
	started map[hashtable.ID]bool
}

// TryStart reports whether this worker has yet to rebalance a counter, and notes that it now does.
func (b *Rebalance) TryStart(id hashtable.ID, now algorithm.Micros) bool {
	if now >= b.ExpiresAt {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.started[id] {
		return false
	}
	if b.started == nil || len(b.started) >= maxStartedCounters {
		b.started = map[hashtable.ID]bool{}
	}
	b.started[id] = true
	return true
}

// CountUsedSubcounters returns how many subcounters of one counter may hold usage at the monotonic time now.
func (r *Rule) CountUsedSubcounters(now algorithm.Micros) int {
	if r.Rebalance != nil && now < r.Rebalance.ExpiresAt {
		return r.Rebalance.MaxCount
	}
	return max(r.Config.Subcounters, 1)
}

// findRebalance returns the Rebalance of after, which keeps the counters of before, or nil.
func findRebalance(before, after *Rule, revision int64, editedAt algorithm.Micros) *Rebalance {
	previousCount, count := max(before.Config.Subcounters, 1), max(after.Config.Subcounters, 1)
	if previousCount == count || !after.Spec.IsShared {
		return before.Rebalance
	}
	specs := map[*Spec]bool{}
	before.addSpecsTo(specs)
	var refillTime algorithm.Micros
	for s := range specs {
		refillTime = max(refillTime, s.Limit.TimeToRefill(s.Limit.Capacity))
	}
	return &Rebalance{
		MaxCount:  max(before.CountUsedSubcounters(editedAt), count),
		EditID:    uint64(revision)*rule.MaxSubcounters + uint64(count),
		ExpiresAt: editedAt + rebalanceRefills*refillTime,
	}
}
