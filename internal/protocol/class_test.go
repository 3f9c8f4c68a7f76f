package protocol

import (
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestClassOf_RoundTrip(t *testing.T) {
	for _, scope := range append([]rule.Scope{""}, rule.Scopes...) {
		for _, priority := range rule.Priorities {
			for _, reason := range append([]limiter.Reason{"allowed", "would_refuse"}, limiter.Reasons...) {
				class := ClassOf(scope, priority, Outcome(reason))
				if class.Scope() != scope || class.Priority() != priority || class.Outcome() != Outcome(reason) {
					t.Errorf("class = %s, %s, %s, expected %s, %s, %s", class.Scope(), class.Priority(), class.Outcome(), scope, priority, reason)
				}
			}
		}
	}
}
