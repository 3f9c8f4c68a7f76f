package model

import (
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// The standard time ranges. Queries accept any range from one second to [Month].
const (
	// Live is the longest range that has a resolution of one second.
	Live  = 5 * time.Minute
	Hour  = time.Hour
	Day   = 24 * time.Hour
	Week  = 7 * Day
	Month = 30 * Day
)

// ParseRange parses a time range such as 30s, 5m, 7d, live, hour or month. An empty text means [Live].
func ParseRange(text string) (time.Duration, error) {
	if text == "" || strings.EqualFold(text, "live") {
		return Live, nil
	}
	window, err := rule.ParseWindow(text)
	if err != nil || window.Length() < time.Second || window.Length() > Month {
		return 0, rule.FieldErrorf("last", "%.60q is not a range from 1s to 30d: use one such as 30s, 5m, 1h or 7d", text)
	}
	return window.Length(), nil
}

// Counts holds exact numbers of decisions.
type Counts struct {
	Allowed int64 `json:"allowed"`
	Refused int64 `json:"refused"`
	// Shed is the part of Refused that was shed, by priority or by fair share.
	Shed int64 `json:"shed"`
	// WouldRefuse counts what a shadow rule would have refused. Its Allowed counts what it would have admitted.
	WouldRefuse int64 `json:"would_refuse,omitempty"`
}

// Breakdown counts decisions, in total and by dimension.
type Breakdown struct {
	Counts
	// ByScope is keyed by the scope of the rule that each reply named.
	ByScope    map[rule.Scope]Counts    `json:"by_scope"`
	ByPriority map[rule.Priority]Counts `json:"by_priority"`
	ByReason   map[limiter.Reason]int64 `json:"by_reason"`
	// ByRule counts an admission for every rule that applied, and a refusal for the rule that the reply named.
	ByRule map[string]Counts `json:"by_rule"`
}

// Stats counts the decisions of all workers in a time range.
type Stats struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	Breakdown
	// Shares describes the last second, whatever the range.
	Shares []TenantShare `json:"shares"`
	// Concurrency describes the last second, whatever the range.
	Concurrency []RuleConcurrency `json:"concurrency,omitempty"`
}

// Peak holds the highest counts of any one second in a step. Each field is the maximum of its own series.
type Peak struct {
	Checks  int64 `json:"checks"`
	Allowed int64 `json:"allowed"`
	// Refused is, for a shadow rule, what it would have refused.
	Refused int64 `json:"refused"`
}

// Point is one step of a [Series].
type Point struct {
	At time.Time `json:"at"`
	Counts
	RefusedByScope map[rule.Scope]int64     `json:"refused_by_scope,omitempty"`
	ByPriority     map[rule.Priority]Counts `json:"by_priority,omitempty"`
	// Peak is set if [Series.HasPeaks].
	Peak Peak `json:"peak,omitzero"`
	// P50 and P99 estimate decision latency. They are set only in the series of all rules.
	P50 time.Duration `json:"p50_nanoseconds,omitempty"`
	P99 time.Duration `json:"p99_nanoseconds,omitempty"`
}

// Series is traffic over time, with one point per step.
type Series struct {
	Step   time.Duration `json:"step_nanoseconds"`
	Points []Point       `json:"points"`
	// Total sums the points and all later decisions.
	Total Point `json:"total"`
	// HasPeaks is set for ranges above [Live] and up to [Hour].
	HasPeaks bool `json:"has_peaks"`
}

// RuleRefusals counts one rule's refusals of a [HeavyHitter].
type RuleRefusals struct {
	Rule    string `json:"rule"`
	Refused int64  `json:"refused"`
}

// HeavyHitter is an entry of a top list. Its counts are estimated from samples, and exact in light traffic.
type HeavyHitter struct {
	// Name is a tenant, a masked key, a client address, or the values that a rule counts by.
	Name    string `json:"name"`
	Allowed int64  `json:"allowed"`
	// Refused is, for a shadow rule, what it would have refused.
	Refused int64 `json:"refused"`
	// Rules divides Refused between the refusing rules, in descending order.
	Rules []RuleRefusals `json:"rules,omitempty"`
	// Rule is the rule with the most refusals, and Request is one that it refused. Without refusals they
	// describe a recent admission.
	Rule    string          `json:"rule"`
	Request limiter.Request `json:"request"`
}

// Top lists the most refused tenants, keys and addresses. For a single rule, Subjects lists its busiest counters.
type Top struct {
	Tenants   []HeavyHitter `json:"tenants"`
	Keys      []HeavyHitter `json:"keys"`
	Addresses []HeavyHitter `json:"addresses"`
	Subjects  []HeavyHitter `json:"subjects"`
}

// DecisionList holds recent decisions, newest first. It has every matching decision only if no flag is set.
type DecisionList struct {
	Decisions []protocol.Sample
	// Sampled is set if matching decisions in the listed period may have been omitted by sampling.
	Sampled bool
	// Truncated is set if more decisions matched than the limit.
	Truncated bool
	// Expired is set if decisions from before Since have been discarded.
	Expired bool
	Since   time.Time
}

// Frame is one second of the decision stream. Each decision is counted in exactly one frame: that of its
// own second, or a later one if its report was late.
type Frame struct {
	At time.Time `json:"at"`
	Breakdown
	Shares    []TenantShare     `json:"shares,omitempty"`
	Decisions []protocol.Sample `json:"decisions"`
	// Sampled is set if some of Decisions have a weight above 1.
	Sampled bool `json:"sampled"`
}
