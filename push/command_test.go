package push

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestRunCommand_TruncatesLongReason(t *testing.T) {
	tenants := make(rule.Values, 5000)
	for i := range tenants {
		tenants[i] = fmt.Sprint("tenant-", i)
	}
	set := newRuleSet(1, 1)
	set.Rules[0].Match = rule.Match{rule.AttrTenant: tenants}
	l := limiter.New(limiter.Config{Logger: discardLogger})
	defer func() { _ = l.Close(t.Context()) }()
	if err := l.Apply(*set); err != nil {
		t.Fatal(err)
	}
	result := runCommand(t.Context(), l, &protocol.Command{Request: limiter.Request{Tenant: "tenant-7"}})
	reason := result.Explanation.Rules[0].Why
	if length := utf8.RuneCountInString(reason); length != maxReasonLength+1 || !strings.HasSuffix(reason, "…") {
		t.Errorf("reason has %d characters (%.100s), expected %d and an ellipsis", length, reason, maxReasonLength)
	}
}
