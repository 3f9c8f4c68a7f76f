package web

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestRulePage_ChartsAdaptiveLimitOfWorker(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule, rule.Rule{
		ID: "backend", Scope: rule.ScopeGlobal, Algorithm: rule.Concurrency, Limit: 37, Window: "1h",
		Adaptive: &rule.Adaptive{Min: 4, Max: 500}, Queue: &rule.Queue{MaxWait: "1ms"},
	})
	s.sendChecks(s.startWorker(), 3, limiter.Request{})
	api := s.NewClient(t, s.IssueToken(t, "reader", model.RoleViewer).Secret)
	expected := []model.RuleConcurrency{{Rule: "backend", Limit: 37, InFlight: 3}}
	testenv.WaitUntil(t, "/stats has the limit and the requests in flight", func() bool {
		return slices.Equal(servertest.Decode[model.Stats](api.Expect(http.StatusOK, "GET /stats", "")).Concurrency, expected)
	})

	viewer := s.signInAs(model.RoleViewer)
	testenv.WaitUntil(t, "the chart has the limit", func() bool {
		return strings.Contains(viewer.expect(http.StatusOK, "GET "+buildRuleURL("backend"), "", "Mean latency", "4 to 500").body, `data-series="limit"`)
	})
	if charts := buildConcurrencyCharts(&searchRule, model.ConcurrencySeries{}); len(charts) > 0 {
		t.Errorf("a rate limit has %d concurrency charts, expected 0", len(charts))
	}
}
