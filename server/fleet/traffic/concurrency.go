package traffic

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir-limiter/weir/server/model"
)

// concurrencySeconds is the length of the series: long enough to show a slowdown and the recovery from it.
const concurrencySeconds = 300

// ConcurrencyHistory keeps the recent readings of the rules that adapt, share slots or queue, in memory. The zero value
// is empty. It is safe for concurrent use.
type ConcurrencyHistory struct {
	mu sync.Mutex
	// seconds has the rules of each second, oldest first. The last is that of latestAt.
	seconds  [][]model.RuleConcurrency
	latestAt time.Time
}

// Add appends one second. rules must be in the order of their ids.
func (h *ConcurrencyHistory) Add(at time.Time, rules []model.RuleConcurrency) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.seconds = append(h.seconds[max(len(h.seconds)+1-concurrencySeconds, 0):], rules)
	h.latestAt = at
}

// GetSeries returns the last concurrencySeconds of one rule.
func (h *ConcurrencyHistory) GetSeries(ruleID string) model.ConcurrencySeries {
	h.mu.Lock()
	defer h.mu.Unlock()
	end := h.latestAt
	if end.IsZero() {
		end = time.Now()
	}
	series := model.ConcurrencySeries{
		Start: end.Truncate(time.Second).Add(-(concurrencySeconds - 1) * time.Second), Points: make([]model.RuleConcurrency, concurrencySeconds),
	}
	recorded := series.Points[concurrencySeconds-len(h.seconds):]
	for i, rules := range h.seconds {
		index, found := slices.BinarySearchFunc(rules, ruleID, func(r model.RuleConcurrency, id string) int { return strings.Compare(r.Rule, id) })
		if found {
			recorded[i] = rules[index]
		}
	}
	return series
}
