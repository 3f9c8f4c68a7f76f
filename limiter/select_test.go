package limiter_test

import (
	"errors"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

func newLimiterFromYAML(t *testing.T, rulesYAML string) *limiter.Limiter {
	t.Helper()
	rules, err := rulefile.Parse("rules.yaml", []byte(rulesYAML))
	if err != nil {
		t.Fatal(err)
	}
	l := limiter.New(limiter.Config{MaxKeys: 1024})
	t.Cleanup(func() { _ = l.Close(t.Context()) })
	if err := l.SetRules(rules...); err != nil {
		t.Fatal(err)
	}
	return l
}

func TestCheck_StrictestPathInterpretationApplies(t *testing.T) {
	l := newLimiterFromYAML(t, `rules:
  - id: api
    scope: global
    match: {endpoint: /api/**}
    except: [{endpoint: /api/health}]
    limit: 100
    window: 1d
    costs: [{match: {endpoint: /api/free}, cost: 0}, {match: {endpoint: /api/render}, cost: 25}]
    overrides:
      - {match: {endpoint: /api/b*}, limit: 1, expires: 2001-01-01}
      - {match: {endpoint: /api/bulk}, limit: 500}
      - {match: {endpoint: /api/login}, limit: 3}
      - {match: {endpoint: /api/admin/**}, limit: 0}
  - {id: export, scope: global, match: {endpoint: /api/export}, limit: 900, window: 1d, replaces: api}
  - {id: exact, scope: global, match: {endpoint: /Exact}, case_sensitive: true, limit: 7, window: 1d}
  - id: backend
    scope: global
    purpose: capacity
    match: {endpoint: /jobs/*}
    limit: 50
    window: 1d
    priorities: [{match: {endpoint: /jobs/pay}, priority: critical}, {match: {endpoint: /jobs/batch}, priority: low}]
`)
	type result struct {
		rule        string
		limit, cost int64
		priority    rule.Priority
	}
	for path, expected := range map[string]result{
		"/api/health":          {"", 0, 0, rule.Normal},
		"/api//health":         {"", 0, 0, rule.Normal},
		"/api//free":           {"api", 100, 0, rule.Normal},
		"/api/HEALTH":          {"api", 100, 1, rule.Normal},
		"/api/x/../health":     {"api", 100, 1, rule.Normal},
		"/api/../other":        {"api", 100, 1, rule.Normal},
		"/api/free":            {"api", 100, 0, rule.Normal},
		"/api/free;x":          {"api", 100, 1, rule.Normal},
		"/api/Render":          {"api", 100, 25, rule.Normal},
		"/api/bulk":            {"api", 500, 1, rule.Normal},
		"/api%2Fbulk":          {"api", 100, 1, rule.Normal},
		"/api/login;session=1": {"api", 3, 1, rule.Normal},
		`/api\admin`:           {"api", 0, 1, rule.Normal},
		"/api/export":          {"export", 900, 1, rule.Normal},
		"/api/Export":          {"api", 100, 1, rule.Normal},
		"/Exact":               {"exact", 7, 1, rule.Normal},
		"/exact":               {"", 0, 0, rule.Normal},
		"/jobs/pay":            {"backend", 50, 1, rule.Critical},
		"/jobs/PAY":            {"backend", 50, 1, rule.Normal},
		"/jobs/BATCH":          {"backend", 50, 1, rule.Low},
	} {
		explanation, err := l.Explain(t.Context(), limiter.Request{Endpoint: path})
		if err != nil {
			t.Fatal(err)
		}
		decision := explanation.Decision
		actual := result{decision.Rule, decision.Limit, explanation.Rules[0].Cost, decision.Priority}
		if actual != expected {
			t.Errorf("%s: %+v, expected %+v", path, actual, expected)
		}
	}
}

func TestCheck_TooAmbiguousPathIsRequestError(t *testing.T) {
	l := newLimiterFromYAML(t, "rules: [{id: r, scope: global, match: {endpoint: /a}, limit: 1, window: 1d}]")
	_, err := l.Check(t.Context(), limiter.Request{Endpoint: `/a;b%3B/%2F\%5C`})
	if requestError, ok := errors.AsType[*limiter.RequestError](err); !ok || requestError.Field != rule.AttrEndpoint {
		t.Errorf("error = %v, expected a RequestError for endpoint", err)
	}
}

func TestCheck_SpellingsShareCounter(t *testing.T) {
	type request = limiter.Request
	for name, c := range map[string]struct {
		fields    string
		spellings [3]request
		other     request
	}{
		"endpoint": {"scope: route, per: endpoint, match: {endpoint: /s/*}",
			[3]request{{Endpoint: "/s/Ab"}, {Endpoint: "/S/Ab"}, {Endpoint: "/s/Ab;x=1"}}, request{Endpoint: "/s/ab"}},
		"account": {"scope: user, purpose: abuse",
			[3]request{{User: "pat@example.org"}, {User: "Pat@example.org "}, {User: "ＰＡＴ@EXAMPLE.ORG"}}, request{User: "pam@example.org"}},
		"address": {"scope: ip",
			[3]request{{IP: "192.0.2.1"}, {IP: "64:ff9b::c000:201"}, {IP: "2002:c000:201:9::1"}}, request{IP: "64:ff9b::c000:202"}},
	} {
		l := newLimiterFromYAML(t, "rules: [{id: r, limit: 2, window: 1d, "+c.fields+"}]")
		expected := []bool{true, true, false, true}
		for i, request := range append(c.spellings[:], c.other) {
			if decision, err := l.Check(t.Context(), request); err != nil || decision.Allowed != expected[i] {
				t.Errorf("%s, request %d: Allowed = %t, %v, expected %t", name, i, decision.Allowed, err, expected[i])
			}
		}
	}
}

func TestExplain_AcceptsCredentialFingerprint(t *testing.T) {
	l := newLimiterFromYAML(t, `rules:
  - {id: r, scope: route, per: jwt, limit: 2, window: 1d, overrides: [{match: {jwt: abc}, limit: 9}]}`)
	fingerprint := l.FindRule("r").Overrides[0].Match["jwt"][0]
	request := limiter.Request{Attributes: []limiter.Attribute{{Name: "jwt", Value: fingerprint}}}
	if explanation, _ := l.Explain(t.Context(), request); fingerprint == "abc" || explanation.Decision.Limit != 9 {
		t.Errorf("Explain(%q): Limit = %d, expected a fingerprint and 9", fingerprint, explanation.Decision.Limit)
	}
	if decision, _ := l.Check(t.Context(), request); decision.Limit != 2 {
		t.Errorf("Check(%q): Limit = %d, expected 2", fingerprint, decision.Limit)
	}
}
