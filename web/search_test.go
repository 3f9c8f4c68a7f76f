package web

import (
	"net/url"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestRuleSearch_FindsConditionsWithoutLeakingKeys(t *testing.T) {
	const key = "sk_live_0123456789abcdef=="
	s := newTestServer(t)
	s.putRules(rule.Rule{
		ID: "selected", Scope: rule.ScopeTenant, Limit: 5, Window: "1m",
		Match:     rule.Match{"endpoint": {"/x"}},
		Except:    rule.Matches{{"tier": {"internal"}}},
		Overrides: []rule.Override{{Match: rule.Match{"key": {key}}, Limit: 9, Reason: "launch"}},
	}, searchRule)
	viewer := s.signInAs(model.RoleViewer)
	for query, isFound := range map[string]bool{
		"endpoint=/x": true, "internal": true, "launch": true, key: true, `key=` + key: true,
		key[:12]: false, "key=" + key[:12]: false, "launch sk_live_unknown": false,
	} {
		for action, expected := range map[string]string{"/console/rules": "selected tenant", "/console/rules/selected/overrides/search": "9 expires never launch"} {
			location := viewer.send("POST "+action, url.Values{"q": {query}}.Encode()).header.Get("Location")
			if strings.Contains(location, "sk_live") {
				t.Errorf("%s: Location = %s, expected no key", query, location)
			}
			appliesToPage := action == "/console/rules" || query != "endpoint=/x" && query != "internal"
			if text := viewer.getText(location); strings.Contains(text, expected) != (isFound && appliesToPage) {
				t.Errorf("%s: page text = %q, expected found = %t", query, text, isFound && appliesToPage)
			}
		}
	}
}
