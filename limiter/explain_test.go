package limiter_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestExplain_RulesThatDoNotApply(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		search := newHourlyRule("search", rule.ScopeRoute, 1)
		off := newHourlyRule("off", rule.ScopeIP, 1)
		excepted := newHourlyRule("excepted", rule.ScopeIP, 1)
		replaced := newHourlyRule("replaced", rule.ScopeIP, 1)
		byIP := newHourlyRule("ip", rule.ScopeIP, 2)
		search.Match = rule.Match{"endpoint": {"/search"}}
		off.Action = rule.Off
		excepted.Except = rule.Matches{{"ip": {"192.0.2.0/24"}}}
		byIP.Replaces = []string{"replaced"}
		f.setRules(newHourlyRule("key", rule.ScopeKey, 1), byIP, search, off, excepted, replaced)
		requestWithoutKey := limiter.Request{IP: "192.0.2.1"}
		f.expectAllowed(requestWithoutKey)
		explanation, err := f.nextWorker().Explain(background, requestWithoutKey)
		if err != nil {
			f.Fatal(err)
		}
		expected := map[string]string{"ip": "counted by ip", "key": "counts by key", "search": "endpoint doesn't match", "off": "switched off", "excepted": "exception", "replaced": "ip replaces it"}
		expectEqual(f, "len(Rules)", len(explanation.Rules), len(expected))
		for _, verdict := range explanation.Rules {
			if !strings.Contains(verdict.Why, expected[verdict.Rule]) || verdict.Applies != (verdict.Rule == "ip") {
				f.Errorf("verdict = %+v, expected Why to contain %q, and only ip to apply", verdict, expected[verdict.Rule])
			}
		}
		expectEqual(f, "Remaining", explanation.Rules[0].Remaining, 1)
		f.expectAdmitted(1, 3, requestWithoutKey)
	})
}
