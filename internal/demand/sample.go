// Package demand estimates how much each subject of a rule attempts per window, across all workers, in bounded space.
//
// It uses coordinated threshold sampling. Each counter has a fixed pseudorandom number u in (0, 1], the same on
// every worker, and is kept if cost/u reaches a threshold. A counter whose cost reaches the threshold is always
// kept; a lighter one is kept with probability cost/threshold, and weighted by the inverse. The threshold is zero,
// and every figure is exact, until there are too many subjects.
//
// A worker's [Tracker] produces [Delta] values. A server sums them in [OpenWindows], and merges each completed
// window into a [Summary]. The package has no I/O, and no result depends on a clock.
package demand

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/rule"
)

// maxCost bounds sums, so that adding two never overflows.
const maxCost = 1 << 61

// Entry is what one counter attempted in one window. A settlement adds cost without a request.
type Entry struct {
	Counter  uint64 `json:"id,string"`
	Cost     int64  `json:"c"`
	Requests int64  `json:"n"`
	// HasOwnLimit marks a subject to which the rule's base limit does not apply.
	HasOwnLimit bool `json:"own,omitempty"`
	// Name displays the subject, and Key is its key's fingerprint if the rule counts by key. Both may be absent.
	Name string `json:"name,omitempty"`
	Key  string `json:"key,omitempty"`
}

// Delta is what one worker adds to one window of one rule.
type Delta struct {
	Rule string `json:"rule"`
	// Shape is the result of [FormatShape].
	Shape string `json:"shape"`
	// End is the end of the window, in Unix time.
	End int64 `json:"end"`
	// ThresholdIncrease is the growth of the worker's threshold since its previous delta of the window.
	ThresholdIncrease float64 `json:"threshold,omitempty"`
	Entries           []Entry `json:"entries"`
}

// FormatShape identifies what r counts. Measurements of different shapes are not comparable. r has its defaults.
func FormatShape(r *rule.Rule) string {
	return strings.Join([]string{string(r.Window), r.Unit, strings.Join(r.Per, ",")}, " ")
}

// IsMeasurable reports whether r limits a cost per window. r has its defaults.
func IsMeasurable(r *rule.Rule) bool { return r.Algorithm != rule.Concurrency && r.Window.Length() > 0 }

// GetWindowSeconds returns the length of the measured windows of r. Workers collect once per second, so it is
// rounded up to whole seconds.
func GetWindowSeconds(r *rule.Rule) int64 {
	return int64((r.Window.Length() + time.Second - 1) / time.Second)
}

// findWindowEnd returns the end of the window of r that contains the Unix time second.
func findWindowEnd(r *rule.Rule, second int64) int64 {
	if !r.Window.IsCalendar() {
		length := GetWindowSeconds(r)
		return second - second%length + length
	}
	location, err := time.LoadLocation(r.Timezone)
	if err != nil {
		location = time.UTC
	}
	_, end := r.Window.Period(time.Unix(second, 0).In(location))
	return end.Unix()
}

// computePriority returns cost/u. The multiplication makes u independent of the bits that select a shard.
func computePriority(counter uint64, cost int64) float64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return float64(cost) * (1 << 53) / float64(counter*goldenRatio>>11+1)
}

// computeWeight returns how many subjects a kept one with that cost represents.
func computeWeight(cost int64, threshold float64) float64 { return max(threshold/float64(cost), 1) }

// findThreshold returns the lowest threshold that at most keptCount priorities reach. There must be more than that.
func findThreshold(job *timeslice.Job, priorities []float64, keptCount int) float64 {
	slices.SortFunc(priorities, func(a, b float64) int {
		job.Step()
		return cmp.Compare(a, b)
	})
	return math.Nextafter(priorities[len(priorities)-keptCount-1], math.Inf(1))
}

func addCosts(a, b int64) int64 { return min(a+min(b, maxCost), maxCost) }
