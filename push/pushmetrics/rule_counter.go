package pushmetrics

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// otherRules is the label of the rules past the maximum. No rule id contains parentheses.
const otherRules = "(other)"

var ruleDecisionsDesc = prometheus.NewDesc("weir_rule_decisions_total", "Decisions made by this worker, by rule.", []string{"rule", "outcome"}, nil)

// RuleCounter is a [limiter.Observer] that counts decisions by rule, and a [prometheus.Collector] of those counts.
// The first maxRules rules in the order of their ids have three series each, and all others share three. Every
// worker therefore exports the same series.
type RuleCounter struct {
	limiter.Observer

	maxRules int
	limiter  *limiter.Limiter
	other    outcomeCounts
	table    atomic.Pointer[ruleTable]
	// refreshMu serializes replacements of table.
	refreshMu sync.Mutex
}

type outcomeCounts struct{ allowed, refused, wouldRefuse atomic.Int64 }

// ruleTable is immutable, except for the counts.
type ruleTable struct {
	revision int64
	byID     map[string]*outcomeCounts
}

// NewRuleCounter returns a counter that passes every event on to next.
func NewRuleCounter(next limiter.Observer, maxRules int) *RuleCounter {
	c := &RuleCounter{Observer: next, maxRules: maxRules}
	c.table.Store(&ruleTable{revision: -1})
	return c
}

// SetLimiter names the limiter that c observes. Call it before the first check or scrape.
func (c *RuleCounter) SetLimiter(l *limiter.Limiter) { c.limiter = l }

// Decided counts as GET /stats does: an admission for every rule that applied, a refusal for the rule that the
// decision names, and a shadow rule's own outcome.
func (c *RuleCounter) Decided(event *limiter.Event) {
	c.Observer.Decided(event)
	if c.table.Load().revision != c.limiter.Revision() && c.refreshMu.TryLock() { // other checks must not wait
		c.refreshTableLocked()
		c.refreshMu.Unlock()
	}
	table := c.table.Load()
	for i := range event.Rules {
		result := &event.Rules[i]
		if slices.ContainsFunc(event.Rules[:i], func(earlier limiter.Outcome) bool { return earlier.Rule == result.Rule }) {
			continue // a request with two keys matches a rule twice
		}
		counts := table.byID[result.Rule.ID]
		if counts == nil {
			counts = &c.other
		}
		switch isShadow := result.Rule.Action == rule.Shadow; {
		case isShadow && result.Refusal != "":
			counts.wouldRefuse.Add(1)
		case isShadow || event.Decision.Allowed:
			counts.allowed.Add(1)
		case result.Rule.ID == event.Decision.Rule:
			counts.refused.Add(1)
		}
	}
}

func (c *RuleCounter) refreshTableLocked() {
	table := &ruleTable{revision: c.limiter.Revision(), byID: map[string]*outcomeCounts{}}
	var ids []string
	for r := range c.limiter.Rules() {
		ids = append(ids, r.ID)
	}
	slices.Sort(ids)
	for _, id := range ids[:min(len(ids), c.maxRules)] {
		counts := c.table.Load().byID[id]
		if counts == nil {
			counts = new(outcomeCounts)
		}
		table.byID[id] = counts
	}
	c.table.Store(table)
}

// Describe implements [prometheus.Collector].
func (c *RuleCounter) Describe(descs chan<- *prometheus.Desc) { descs <- ruleDecisionsDesc }

// Collect implements [prometheus.Collector].
func (c *RuleCounter) Collect(metrics chan<- prometheus.Metric) {
	c.refreshMu.Lock()
	c.refreshTableLocked()
	c.refreshMu.Unlock()
	for id, counts := range c.table.Load().byID {
		counts.sendMetrics(metrics, id)
	}
	c.other.sendMetrics(metrics, otherRules)
}

func (c *outcomeCounts) sendMetrics(metrics chan<- prometheus.Metric, ruleID string) {
	for outcome, count := range map[string]*atomic.Int64{"allowed": &c.allowed, "refused": &c.refused, "would_refuse": &c.wouldRefuse} {
		metrics <- prometheus.MustNewConstMetric(ruleDecisionsDesc, prometheus.CounterValue, float64(count.Load()), ruleID, outcome)
	}
}
