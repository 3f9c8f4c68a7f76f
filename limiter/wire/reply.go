package wire

import (
	"net/http"
	"strconv"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// ContentType is the type of every body.
const ContentType = "application/json"

// TimeoutHeader says how long the caller of a check waits for the response, such as 250ms. The worker answers in time.
const TimeoutHeader = "Weir-Timeout"

// StatusCode is the HTTP status of a decision.
func StatusCode(d *limiter.Decision) int {
	if d.Allowed {
		return http.StatusOK
	}
	return http.StatusTooManyRequests
}

// AppendDecision appends the body of the response to a check.
// Rule ids, scopes, units, reasons and tickets contain no character that JSON escapes.
func AppendDecision(b []byte, d *limiter.Decision) []byte {
	if d.Allowed {
		b = append(b, `{"allowed":true`...)
	} else {
		b = append(b, `{"allowed":false,"error":"rate_limited"`...)
		b = appendQuoted(b, `,"reason":"`, string(d.Reason))
	}
	if d.Rule != "" {
		b = appendQuoted(b, `,"rule":"`, d.Rule)
		b = appendQuoted(b, `,"scope":"`, string(d.Scope))
		b = appendQuoted(b, `,"unit":"`, d.Unit)
		b = appendNumber(b, `,"limit":`, d.Limit)
		b = appendNumber(b, `,"remaining":`, d.Remaining)
		b = appendNumber(b, `,"reset_seconds":`, d.ResetSeconds())
	}
	if d.RetryAfter > 0 {
		b = appendNumber(b, `,"retry_after_seconds":`, d.RetryAfterSeconds())
	}
	if d.Degraded {
		b = append(b, `,"degraded":true`...)
	}
	if d.HoldsSlot {
		b = append(b, `,"holds_slot":true`...)
	}
	if d.NeedsStatus {
		b = append(b, `,"needs_status":true`...)
	}
	if d.CountsSlots {
		b = append(b, `,"counts_slots":true`...)
	}
	if d.Response != nil {
		b = append(append(b, `,"response":`...), marshal(RenderResponse(d))...)
	}
	b = appendQuoted(b, `,"ticket":"`, d.Ticket)
	return append(b, '}')
}

// AppendDecisions appends the body of the response to a batch.
func AppendDecisions(b []byte, decisions []limiter.Decision) []byte {
	b = append(b, `{"decisions":[`...)
	for i := range decisions {
		if i > 0 {
			b = append(b, ',')
		}
		b = AppendDecision(b, &decisions[i])
	}
	return append(b, "]}"...)
}

// appendQuoted appends prefix, which ends in the opening quote, value and the closing quote. It skips an empty value.
func appendQuoted(b []byte, prefix, value string) []byte {
	if value == "" {
		return b
	}
	return append(append(append(b, prefix...), value...), '"')
}

func appendNumber(b []byte, prefix string, n int64) []byte {
	return strconv.AppendInt(append(b, prefix...), n, 10)
}

// Reply is a decision as [AppendDecision] writes it.
type Reply struct {
	Allowed           bool           `json:"allowed"`
	Reason            limiter.Reason `json:"reason"`
	Rule              string         `json:"rule"`
	Scope             rule.Scope     `json:"scope"`
	Limit             int64          `json:"limit"`
	Remaining         int64          `json:"remaining"`
	ResetSeconds      int64          `json:"reset_seconds"`
	RetryAfterSeconds int64          `json:"retry_after_seconds"`
	Degraded          bool           `json:"degraded"`
	HoldsSlot         bool           `json:"holds_slot"`
	CountsSlots       bool           `json:"counts_slots"`
	NeedsStatus       bool           `json:"needs_status"`
	Unit              string         `json:"unit"`
	Ticket            string         `json:"ticket"`
	Response          *rule.Response `json:"response"`
}

// Decision converts r. Its durations are whole seconds, and it has no Window or Priority.
func (r Reply) Decision() limiter.Decision {
	return limiter.Decision{
		Allowed: r.Allowed, Degraded: r.Degraded, Reason: r.Reason, Rule: r.Rule, Scope: r.Scope,
		Limit: r.Limit, Remaining: r.Remaining, HoldsSlot: r.HoldsSlot, CountsSlots: r.CountsSlots, Ticket: r.Ticket,
		NeedsStatus: r.NeedsStatus, Unit: r.Unit,
		Response:   r.Response,
		Reset:      time.Duration(r.ResetSeconds) * time.Second,
		RetryAfter: time.Duration(r.RetryAfterSeconds) * time.Second,
	}
}

// Failure is the body of every response that has no decision.
type Failure struct {
	Code    string `json:"error"`
	Message string `json:"message"`
	// Field is set when one field of the request is invalid.
	Field string `json:"field,omitempty"`
}

// The codes of a [Failure] that programs act on.
const (
	InvalidRequest   = "invalid_request"
	InvalidTicket    = "invalid_ticket"
	ExpiredTicket    = "expired_ticket"
	StoreUnavailable = "store_unavailable"
)

// NewInvalidRequest returns the failure for a malformed request.
func NewInvalidRequest(err *limiter.RequestError) Failure {
	return Failure{Code: InvalidRequest, Message: err.Error(), Field: err.Field}
}

// JSON encodes f.
func (f Failure) JSON() []byte { return marshal(f) }
