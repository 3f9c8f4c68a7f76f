package protocol

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/weir-limiter/weir/internal/demand"
)

// ReportID identifies a report. A server stores a report only if Sequence is above the last that it stored
// for RunID. Sequence numbers may have gaps, and a worker may use several run IDs.
type ReportID struct {
	RunID    string `json:"run"`
	Sequence int64  `json:"number"`
}

// Report holds counts, usage, refusals or demand. A worker retransmits it until a server acknowledges it.
type Report struct {
	ReportID
	Region   string         `json:"region"`
	Counts   []Count        `json:"counts,omitempty"`
	Usage    []UsageRow     `json:"usage,omitempty"`
	Refusals []RefusalRow   `json:"refusals,omitempty"`
	Demand   []demand.Delta `json:"demand,omitempty"`
}

// CountRows returns the number of rows of all kinds.
func (r *Report) CountRows() int {
	rowCount := len(r.Counts) + len(r.Usage) + len(r.Refusals)
	for i := range r.Demand {
		rowCount += len(r.Demand[i].Entries)
	}
	return rowCount
}

// The series that belong to no rule. They are not valid rule ids.
const (
	// AllDecisions counts each decision once, under the scope of the rule that it names.
	AllDecisions = "*"
	// LatencySeries counts timed decisions. Its classes are the buckets of a [LatencyHistogram].
	LatencySeries = "~latency"
)

// CountKey identifies a [Count].
type CountKey struct {
	// At is the second, in Unix time.
	At int64 `json:"t"`
	// Series is a rule's id, [AllDecisions] or [LatencySeries].
	Series string `json:"s"`
	Class  Class  `json:"c"`
}

// Count is a number of decisions.
type Count struct {
	CountKey
	N int64 `json:"n"`
}

// UsageKey identifies a [UsageRow].
type UsageKey struct {
	// Hour is the start of the hour, in Unix time.
	Hour   int64  `json:"hour"`
	Tenant string `json:"tenant"`
	Rule   string `json:"rule"`
	// Unit and Attributes are set only for a rule with a unit. See [limiter.Outcome].
	Unit       string `json:"unit,omitempty"`
	Attributes string `json:"attributes,omitempty"`
}

// UsageRow is admitted cost, net of corrections.
type UsageRow struct {
	UsageKey
	Cost int64 `json:"cost"`
}

// MaxCost bounds a sum of costs, so that adding two never overflows an int64.
const MaxCost = 1_000_000_000_000_000_000

// AddCost returns sum + cost, saturated at ±[MaxCost].
func AddCost(sum, cost int64) int64 { return clampCost(sum + clampCost(cost)) }

func clampCost(cost int64) int64 { return max(min(cost, MaxCost), -MaxCost) }

// MaxNameBytes keeps the three names of a usage row within the 2,704 bytes of a Postgres index entry.
const MaxNameBytes = 512

// StorableName returns a name that every database accepts. A name that is too long, is not UTF-8 or contains
// NUL becomes a readable prefix and a hash, so that distinct names stay distinct.
func StorableName(name string) string {
	if len(name) <= MaxNameBytes && utf8.ValidString(name) && !strings.Contains(name, "\x00") {
		return name
	}
	hash := sha256.Sum256([]byte(name))
	prefix := name[:min(len(name), MaxNameBytes/2)]
	prefix = strings.ToValidUTF8(strings.ReplaceAll(prefix, "\x00", "?"), "?")
	return fmt.Sprintf("%s…%x", prefix, hash[:8])
}
