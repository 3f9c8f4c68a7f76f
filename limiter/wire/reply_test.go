package wire

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

var rejection = limiter.Decision{
	Reason: limiter.OverLimit, Rule: "hourly", Scope: "tenant", Limit: 1000, Window: time.Hour,
	Reset: 11500 * time.Millisecond, RetryAfter: 11500 * time.Millisecond,
}

func TestAppendDecision_Bodies(t *testing.T) {
	for expected, d := range map[string]limiter.Decision{
		`{"allowed":true}`: {Allowed: true},
		`{"allowed":true,"rule":"a","scope":"ip","limit":5,"remaining":4,"reset_seconds":1,"degraded":true,"ticket":"T"}`: {
			Allowed: true, Rule: "a", Scope: "ip", Limit: 5, Remaining: 4, Reset: 1, Degraded: true, Ticket: "T",
		},
		`{"allowed":false,"error":"rate_limited","reason":"limit","rule":"hourly","scope":"tenant","limit":1000,"remaining":0,"reset_seconds":12,"retry_after_seconds":12}`: rejection,
		`{"allowed":false,"error":"rate_limited","reason":"never_fits","rule":"a","scope":"ip","limit":0,"remaining":0,"reset_seconds":0}`: {
			Reason: limiter.NeverFits, Rule: "a", Scope: "ip",
		},
	} {
		if actual := string(AppendDecision(nil, &d)); actual != expected {
			t.Errorf("actual  %s\nwant %s", actual, expected)
		}
	}
}
