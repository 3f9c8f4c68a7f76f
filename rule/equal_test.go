package rule_test

import (
	"testing"

	"github.com/weir-limiter/weir/rule"
)

// The text is stored as an override's identity, so it must never change.
func TestMatchString_IsStable(t *testing.T) {
	for expected, match := range map[string]rule.Match{
		`method=GET,POST tier=free`: {"tier": {"free"}, "method": {"POST", "GET"}},
		`a="b,c"`:                   {"a": {"b,c"}},
		`a="b c=d"`:                 {"a": {"b c=d"}},
		`"a b"="","é\"\\"`:          {"a b": {`é"\`, ""}},
	} {
		if actual := match.String(); actual != expected {
			t.Errorf("String() = %s, expected %s", actual, expected)
		}
	}
}
