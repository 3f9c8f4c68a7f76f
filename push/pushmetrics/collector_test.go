package pushmetrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/rule"
)

func TestCollector_ExportsDecisionsAndLatency(t *testing.T) {
	agent, err := push.NewAgent(push.Config{})
	testenv.RequireNoError(t, err)
	l := limiter.New(limiter.Config{Observer: agent})
	defer func() { _ = l.Close(t.Context()) }()
	agent.Start(l)
	testenv.RequireNoError(t, l.SetRules(rule.Rule{ID: "plan", Scope: rule.ScopeTenant, Limit: 2, Window: "1h"}))
	for range 5 {
		_, err := l.Check(t.Context(), limiter.Request{Tenant: "acme"})
		testenv.RequireNoError(t, err)
	}
	agent.ObserveLatency(600 * time.Nanosecond)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(NewCollector(agent))
	response := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, expected := range []string{
		`weir_decisions_total{outcome="allowed",priority="normal",scope="tenant"} 2`,
		`weir_decisions_total{outcome="limit",priority="normal",scope="tenant"} 3`,
		`weir_decisions_total{outcome="shed",priority="low",scope="global"} 0`,
		`weir_decision_seconds_bucket{le="5e-07"} 0`,
		`weir_decision_seconds_bucket{le="1e-06"} 1`,
		`weir_keys 1`,
	} {
		if !strings.Contains(response.Body.String(), "\n"+expected+"\n") {
			t.Errorf("metrics = %s\nexpected the line %s", response.Body, expected)
		}
	}
}
