package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestRules_SearchPaginationAndSorting(t *testing.T) {
	s := newTestServer(t)
	s.putRules(generateRules(120)...)
	if _, err := s.startWorker().Check(t.Context(), limiter.Request{Tenant: "acme", Endpoint: "/v1/service-119/a"}); err != nil {
		t.Fatal(err)
	}
	viewer := s.signInAs(model.RoleViewer)
	viewer.expect(http.StatusOK, "GET /console/rules?offset=100", "", "101 to 120 of 120", "rule-00119")
	if page := viewer.expect(http.StatusOK, "GET /console/rules?q=SERVICE-77+calls", "", "rule-00077").body; strings.Count(page, "<b>rule-") != 1 {
		t.Errorf("search result count = %d, expected 1", strings.Count(page, "<b>rule-"))
	}
	testenv.WaitUntil(t, "the busy rule is on the first page", func() bool {
		return strings.Contains(viewer.send("GET /console/rules?sort=checks", "").body, "rule-00119")
	})
}

func generateRules(n int) []rule.Rule {
	rules := make([]rule.Rule, n)
	for i := range rules {
		rules[i] = rule.Rule{
			ID: fmt.Sprintf("rule-%05d", i), Description: "Calls to one service", Scope: rule.ScopeTenant, Limit: 100, Window: "1m",
			Match: rule.Match{rule.AttrEndpoint: {fmt.Sprintf("/v1/service-%d/**", i)}},
		}
	}
	return rules
}

func TestFormatLimit_AbbreviatesLargeLimits(t *testing.T) {
	for limit, expected := range map[int64]string{
		2_000_000:     "2M / 1s",
		2_000_001:     "2,000,001 / 1s",
		rule.MaxLimit: "unlimited",
	} {
		if actual := formatLimit(&rule.Rule{Limit: limit, Window: "1s"}); actual != expected {
			t.Errorf("formatLimit with limit %d = %q, expected %q", limit, actual, expected)
		}
	}
}
