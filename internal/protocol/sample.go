package protocol

import (
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// Sample is one rule's result for one request. It never holds the request's key; see also [Redactor].
type Sample struct {
	At       time.Time     `json:"at"`
	Worker   string        `json:"worker,omitempty"`
	Rule     string        `json:"rule,omitempty"`
	Scope    rule.Scope    `json:"scope,omitempty"`
	Priority rule.Priority `json:"priority"`
	Outcome  Outcome       `json:"outcome"`
	// Weight is the number of decisions that the sample represents.
	Weight float64 `json:"weight"`
	// Request is enough to explain the request, or to reset its counters.
	Request   limiter.Request `json:"request"`
	MaskedKey string          `json:"masked_key,omitempty"`
	RequestID string          `json:"request_id,omitempty"`
	// Subject displays the attribute values that the rule counts by, and Counter is the id of their counter.
	Subject           string `json:"subject,omitempty"`
	Counter           uint64 `json:"counter,omitempty,string"`
	Limit             int64  `json:"limit"`
	Remaining         int64  `json:"remaining"`
	RetryAfterSeconds int64  `json:"retry_after_seconds,omitempty"`
	Degraded          bool   `json:"degraded,omitempty"`
	// Secondary marks a rule that admitted the request, and that the decision did not name.
	Secondary bool `json:"secondary,omitempty"`
	// Quota marks a rule for which [IsQuota] holds.
	Quota bool `json:"quota,omitempty"`
}

// IsNearQuota reports whether at least half of a quota is used.
func IsNearQuota(limit, remaining int64) bool { return remaining <= limit/2 }

// Value returns an attribute of the request for display: a key is masked, and an address becomes its client network.
func (s *Sample) Value(attribute string) string {
	request := &s.Request
	for _, custom := range request.Attributes {
		if custom.Name == attribute {
			return custom.Value
		}
	}
	if attribute == rule.AttrIP {
		if addr, valid := rule.ParseAddress(request.IP); valid {
			return rule.FormatClient(addr)
		}
	}
	subject := rule.Subject{
		Key: s.MaskedKey, Tenant: request.Tenant, User: request.User, Tier: request.Tier,
		Endpoint: request.Endpoint, Method: request.Method, Priority: request.Priority,
	}
	return subject.Value(rule.ResolveField(attribute))
}
