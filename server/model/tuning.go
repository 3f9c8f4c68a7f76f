package model

import (
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
)

// RefusalQuery selects the minutes that overlap [From, To). To defaults to now, and From to a day before To.
type RefusalQuery struct {
	From, To time.Time
	// An empty field matches all. Key is a fingerprint, and IP is an address or an IPv6 /64.
	Rule, Reason, Tenant, User, Key, IP string
	// PermittedRules, unless it is nil, restricts the result to these rule ids.
	PermittedRules []string
	// OrderByCount puts the largest counts first, instead of the latest minutes.
	OrderByCount  bool
	Limit, Offset int
	// AllowStale bounds the wait for the latest reports, which may then be missing.
	AllowStale bool
}

// Refusal counts the refusals of one subject, by one rule and for one reason, in one minute.
type Refusal struct {
	Minute time.Time `json:"minute"`
	Rule   string    `json:"rule"`
	Reason string    `json:"reason"`
	Tenant string    `json:"tenant,omitempty"`
	User   string    `json:"user,omitempty"`
	Key    string    `json:"key,omitempty" doc:"The key's fingerprint."`
	IP     string    `json:"ip,omitempty" doc:"An IPv4 address or an IPv6 /64."`
	Count  int64     `json:"count"`
	Limit  int64     `json:"limit" doc:"The subject's limit at its first refusal in the minute."`
	Summed bool      `json:"summed,omitempty" doc:"The row sums the subjects that differ only in the attributes that it omits."`
	// Example is missing only if it was too large, or after a long outage of all servers.
	Example *protocol.Sample `json:"example,omitempty"`
}

// RefusalPage is one page of refusal history.
type RefusalPage struct {
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	Refusals []Refusal `json:"refusals" nullable:"false"`
	Complete bool      `json:"complete" doc:"False if matching refusals may be in summed rows, or are past their retention."`
	More     bool      `json:"more" doc:"Another page follows."`
}

// DemandQuery configures a demand analysis.
type DemandQuery struct {
	// Last is the length of the range, by default a day.
	Last time.Duration
	// Limit is the limit to evaluate. Nil means the rule's own.
	Limit *int64
	// The suggested limit is the Percentile of the peaks, plus MarginPercent.
	Percentile, MarginPercent float64
	// AllowStale is as in [RefusalQuery].
	AllowStale bool
}

// The default suggestion fits all but one subject in a hundred, with capacity for a period of growth.
const (
	DefaultPercentile    = 99
	DefaultMarginPercent = 20
)

// Demand describes the peaks of a rule's subjects. A peak is a subject's highest attempted cost in one window.
type Demand struct {
	Rule        string            `json:"rule"`
	Window      rule.Window       `json:"window"`
	From        time.Time         `json:"from" doc:"The start of the range, widened to an hour."`
	Subjects    int64             `json:"subjects"`
	Peak        PeakPercentiles   `json:"peak"`
	Histogram   []DemandBucket    `json:"histogram" nullable:"false" doc:"Subjects by peak, in powers of two."`
	Limit       int64             `json:"limit" doc:"The limit that would_refuse evaluates."`
	WouldRefuse PredictedRefusals `json:"would_refuse"`
	Suggestion  Suggestion        `json:"suggestion"`
	TooLoose    bool              `json:"too_loose" doc:"The rule's limit is at least ten times the highest peak."`
	Partial     bool              `json:"partial" doc:"The window is an hour or more, and none has ended in the range: the peaks and the suggestion will still grow."`
	Estimated   bool              `json:"estimated" doc:"There were too many subjects to keep, so the figures come from a weighted sample."`
}

// PeakPercentiles holds percentiles over subjects.
type PeakPercentiles struct {
	P50 int64 `json:"p50"`
	P90 int64 `json:"p90"`
	P99 int64 `json:"p99"`
	Max int64 `json:"max"`
}

// DemandBucket counts the subjects whose peak is above the previous bucket's MaxPeak, and at most its own.
type DemandBucket struct {
	MaxPeak  int64 `json:"max_peak"`
	Subjects int64 `json:"subjects"`
}

// PredictedRefusals is what a fixed window would have refused. It omits the subjects that have their own limit.
type PredictedRefusals struct {
	Requests int64         `json:"requests"`
	Subjects int64         `json:"subjects"`
	Top      []SubjectPeak `json:"top" nullable:"false" doc:"Up to 20 of the subjects, highest peak first."`
}

// SubjectPeak is one subject's peak.
type SubjectPeak struct {
	Name string `json:"name" doc:"The values that the rule counts by, with keys masked. Empty if no sample named the subject."`
	Key  string `json:"key,omitempty" doc:"The fingerprint, for a rule that counts by key."`
	Peak int64  `json:"peak"`
}

// Suggestion is a limit derived from the subjects without their own limit. Limit is 0 if there are none.
type Suggestion struct {
	Limit         int64   `json:"limit"`
	Percentile    float64 `json:"percentile"`
	MarginPercent float64 `json:"margin_percent"`
}
