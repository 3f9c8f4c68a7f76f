package limiter

import (
	"time"

	"github.com/weir-limiter/weir/rule"
)

// Decision is the verdict on a request. An allowed one describes the enforced rule closest to refusing,
// and a refusal the refusing rule with the longest wait. With no rule, only Allowed and Priority are set.
type Decision struct {
	Allowed bool `json:"allowed"`
	// Degraded marks a decision made by a rule's failure mode, or before any rules were known.
	Degraded bool `json:"degraded,omitempty"`
	// Blameless marks a part of a refused batch that only repeats another part's refusal, unless it set
	// Request.DescribeLimit.
	Blameless bool       `json:"-"`
	Reason    Reason     `json:"reason,omitempty"`
	Rule      string     `json:"rule,omitempty"`
	Scope     rule.Scope `json:"scope,omitempty"`
	// Priority is what the first capacity rule made of the request, else its own, else normal.
	Priority rule.Priority `json:"priority,omitempty"`
	Limit    int64         `json:"limit"`
	// Window is the length of the rule's window; for a calendar rule, of the current period.
	Window    time.Duration `json:"window"`
	Remaining int64         `json:"remaining"`
	// Reset is the time until the balance is full again. On a refusal it equals RetryAfter.
	Reset time.Duration `json:"reset"`
	// RetryAfter is how long a refused caller should wait. It is zero when allowed, and for [NeverFits].
	RetryAfter time.Duration `json:"retry_after"`
	// HoldsSlot says that the request took a concurrency slot, which only settling its ticket frees early.
	HoldsSlot bool `json:"-"`
	// CountsSlots says that Rule is a concurrency rule: Limit and Remaining are requests in flight.
	CountsSlots bool `json:"-"`
	// NeedsStatus says that a rule with count charged the request, and refunds it if it is settled with another status.
	NeedsStatus bool `json:"-"`
	// Queued says that the request waited in a rule's queue before it was admitted or refused.
	Queued bool `json:"-"`
	// Unit is that of Rule, and so of Limit and Remaining. It is empty for a rule that counts cost.
	Unit string `json:"unit,omitempty"`
	// Response, when set on a refusal, is for the end client in place of the standard 429. It must not be modified.
	Response *rule.Response `json:"-"`
	// Ticket, when set, is for [Limiter.Settle].
	Ticket string `json:"-"`
}

// ResetSeconds is Reset rounded up.
func (d *Decision) ResetSeconds() int64 { return roundUpToSeconds(d.Reset) }

// RetryAfterSeconds is RetryAfter rounded up, so that waiting so long is enough.
func (d *Decision) RetryAfterSeconds() int64 { return roundUpToSeconds(d.RetryAfter) }

func roundUpToSeconds(d time.Duration) int64 { return int64((d + time.Second - 1) / time.Second) }

// Reason says why a request was refused.
type Reason string

// The reasons.
const (
	OverLimit        Reason = "limit"
	Shed             Reason = "shed"
	OverShare        Reason = "share"
	NoSlot           Reason = "concurrency"
	StoreUnavailable Reason = "store_unavailable"
	NeverFits        Reason = "never_fits"
	QueueFull        Reason = "queue_full"
	QueueTimeout     Reason = "queue_timeout"
	Banned           Reason = "banned"
)

// Reasons lists every reason.
var Reasons = []Reason{OverLimit, Shed, OverShare, NoSlot, StoreUnavailable, NeverFits, QueueFull, QueueTimeout, Banned}
