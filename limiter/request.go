package limiter

import (
	"time"

	"github.com/weir-limiter/weir/limiter/internal/ruleset"
	"github.com/weir-limiter/weir/limiter/internal/ticket"
	"github.com/weir-limiter/weir/rule"
)

// Request describes one call to be admitted or refused. Every field is optional. The limiter keeps
// none of its strings after the check, so they may point into a buffer that is then reused.
type Request struct {
	// Key is the caller's API key. It is a secret, and never leaves the process.
	Key string `json:"-"`
	// SecondKey is another credential on the same request: each is charged, and shared counters only once.
	SecondKey string `json:"-"`
	// KeyFingerprint stands in for Key where an operator knows only that. Never fill it from a caller's input.
	KeyFingerprint string `json:"key_fingerprint,omitempty"`

	// Namespace adds the rules of that namespace to those that have none. The default is [Config.Namespace].
	Namespace string `json:"namespace,omitempty"`

	Tenant string `json:"tenant,omitempty"`
	User   string `json:"user,omitempty"`
	// IP is an address in any notation, with or without a port.
	IP   string `json:"ip,omitempty"`
	Tier string `json:"tier,omitempty"`
	// Endpoint is the path as it was sent: the limiter matches each of its interpretations, without the query.
	Endpoint   string        `json:"endpoint,omitempty"`
	Method     string        `json:"method,omitempty"`
	Priority   rule.Priority `json:"priority,omitempty"`
	Attributes []Attribute   `json:"attributes,omitempty"`

	// Provenance, when set, lets the directory replace the values that the client controls.
	Provenance Provenance `json:"-"`

	// Cost is what the request spends. Zero means 1.
	Cost int64 `json:"cost,omitempty"`
	// Units are what the request spends under rules with a unit. Such a rule admits a request without an amount while
	// its balance is positive.
	Units Units `json:"-"`
	// IsEstimate says that Units will be corrected by a settlement. A rule then charges at most its capacity for them,
	// so an estimate always fits a full balance.
	IsEstimate bool `json:"-"`
	// Peek asks for the verdict alone: nothing is spent, and it isn't counted as traffic.
	Peek bool `json:"-"`
	// RequestID labels the decision in the stream, and asks for a ticket.
	RequestID string `json:"-"`
	// WantTicket asks for a ticket without a RequestID.
	WantTicket bool `json:"-"`
	// TicketDraft is for package guard. It receives the ticket, unsigned, in place of [Decision.Ticket].
	TicketDraft *ticket.Draft `json:"-"`
	// Preflight marks a CORS preflight, to which plan rules do not apply.
	Preflight bool `json:"-"`
	// DescribeLimit is for protocols that report the state of each request's limit, as Envoy's does. A Blameless
	// decision then describes the request's own closest rule, and a fixed window always has a Reset: its end.
	DescribeLimit bool `json:"-"`
	// AdHoc, when its Window is set, is enforced in place of the rules.
	AdHoc AdHocLimit `json:"-"`
}

// Attribute is a custom attribute of a request. Its name must not be a built-in one.
type Attribute = rule.Attribute

// AdHocLimit is a fixed window that a trusted caller sends with the request, as Envoy may.
type AdHocLimit struct {
	// Counter names what is counted: requests with the same name and window share it.
	Counter string
	Limit   int64
	Window  time.Duration
}

func (a *AdHocLimit) isInRange() bool {
	return a.Window >= rule.MinWindow && a.Window <= rule.MaxWindow && a.Limit >= 0 && a.Limit <= rule.MaxLimit
}

// AdHocRule is the rule id in the decisions of an [AdHocLimit].
const AdHocRule = ruleset.AdHocRuleID

// RequestError says which field of a request is wrong. Such a request spends nothing.
type RequestError = rule.FieldError
