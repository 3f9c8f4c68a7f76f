// Package rule defines rules: their fields, defaults, validation and matching. It does no I/O.
//
// A new rule field goes in [Rule], readRule (json.go), normalizeRule (normalize.go), buildRuleSchema (schema.go, then
// go generate), [Rule.Describe], the console's package ruleform and docs/rules.md. A field that is not a string also
// needs an entry in rulefile's fieldTypes. [Diff] and [Rule.Equal] find it by reflection. A new field of [Override] also goes in
// [PackedOverride].
package rule

import (
	"encoding/json"
	"time"
)

// Rule is one limit, as its author wrote it. Empty fields have defaults; see [Rule.WithDefaults].
type Rule struct {
	ID          string `json:"id"`
	Description string `json:"description,omitempty"`
	// Namespace restricts the rule to the checks in that namespace. A rule without one applies to all.
	Namespace string `json:"namespace,omitempty"`
	Scope     Scope  `json:"scope"`
	// Per lists the attributes whose values each get a counter. Nil selects the default of Scope; empty means one
	// counter.
	Per    []string `json:"per,omitzero"`
	Match  Match    `json:"match,omitempty"`
	Except Matches  `json:"except,omitempty"`
	// CaseSensitive makes the endpoint patterns of every match in the rule keep their letter case.
	CaseSensitive bool `json:"case_sensitive,omitempty"`
	// Unit names the amount of a request that the rule counts, such as tokens. Without one it counts the request's cost.
	Unit string `json:"unit,omitempty"`
	// Limit is the cost admitted per Window. Zero refuses everything that matches.
	Limit       int64       `json:"limit"`
	Window      Window      `json:"window"`
	Timezone    string      `json:"timezone,omitempty"`
	Burst       int64       `json:"burst,omitempty"`
	Algorithm   Algorithm   `json:"algorithm,omitempty"`
	Purpose     Purpose     `json:"purpose,omitempty"`
	Consistency Consistency `json:"consistency,omitempty"`
	OnFailure   FailureMode `json:"on_failure,omitempty"`
	Action      Action      `json:"action,omitempty"`
	// Subcounters splits each counter of a strict rule into this many, to spread a hot key over Redis shards.
	Subcounters int      `json:"subcounters,omitempty"`
	Regions     Regions  `json:"regions,omitzero"`
	Replaces    []string `json:"replaces,omitempty"`
	Costs       []Cost   `json:"costs,omitempty"`
	// Tiers gives some tiers other limits. Overrides outrank them.
	Tiers map[string]TierLimit `json:"tiers,omitempty"`
	// Overrides is nil in a write that keeps the stored ones, and empty in one that removes them. It is also nil
	// in a rule from the control plane, whose overrides are packed: [Rule.GetOverride] reads both forms.
	Overrides  []Override  `json:"overrides,omitzero"`
	Priorities []Ranking   `json:"priorities,omitempty"`
	Adaptive   *Adaptive   `json:"adaptive,omitempty"`
	Share      *Share      `json:"share,omitempty"`
	Queue      *Queue      `json:"queue,omitempty"`
	Count      *Count      `json:"count,omitempty"`
	Ban        *Ban        `json:"ban,omitempty"`
	Envoy      *EnvoyReply `json:"envoy,omitempty"`
	Response   *Response   `json:"response,omitempty"`

	// packedOverrides applies if Overrides is nil.
	packedOverrides OverrideList
}

// EnvoyReply is what the Envoy rate limit service reports for a descriptor that the rule decides.
type EnvoyReply struct {
	// Name replaces the rule's id as current_limit.name.
	Name string `json:"name,omitempty"`
	// Metadata is a JSON object that is merged into dynamic_metadata while the descriptor is within its limit.
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// Match selects requests: every attribute must have one of its values.
type Match map[string]Values

// Values are the alternatives for one attribute. In JSON a single one needs no list.
type Values []string

// Matches selects the requests that any of its members does. In JSON a single one needs no list.
type Matches []Match

// Cost multiplies the cost of the requests it matches. Zero makes them free.
type Cost struct {
	Match Match `json:"match"`
	Cost  int64 `json:"cost"`
	// Weights, in place of Cost, charges the weighted sum of these units instead of the amount of the rule's Unit.
	Weights map[string]float64 `json:"weights,omitempty"`
}

// Override gives the requests it matches another limit, on the same counter.
type Override struct {
	Match Match `json:"match"`
	Limit int64 `json:"limit"`
	// Burst, when zero, is the rule's burst scaled with the limit.
	Burst   int64     `json:"burst,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	Reason  string    `json:"reason,omitempty"`
}

// Ranking assigns a priority to the requests that it matches.
type Ranking struct {
	Match    Match    `json:"match"`
	Priority Priority `json:"priority"`
}

// Share divides a saturated rule's limit between the values of one attribute. The default weight is 1.
type Share struct {
	By      string             `json:"by"`
	Weights map[string]float64 `json:"weights,omitempty"`
}

// Regions says how a limit is divided between regions: by Mode, or by fixed Shares, which are relative.
// In JSON it is the mode's name or the map of shares.
type Regions struct {
	Mode   RegionMode
	Shares map[string]float64
}

// Set is everything a limiter needs to enforce one revision.
type Set struct {
	Revision int64  `json:"revision"`
	Secret   Secret `json:"secret"`
	Rules    []Rule `json:"rules"`
	// Generations maps a rule's id to the revision that created it. Counters belong to an id and a generation, so a
	// re-created rule has new counters and a rolled-back one keeps its own.
	Generations map[string]int64 `json:"generations,omitempty"`
}

// Limits of a rule's numbers. They keep every count exact in a float64, the only number Redis scripts have.
const (
	MaxLimit       = 1_000_000_000_000_000 // also bounds burst and an entry of costs
	MaxLogLimit    = 100_000               // sliding_log and concurrency keep one record per request
	MaxSubcounters = 64
	MinWindow      = time.Millisecond
	MaxWindow      = 366 * 24 * time.Hour
)
