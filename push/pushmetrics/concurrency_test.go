package pushmetrics

import (
	"maps"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestConcurrencyCollector_ExportsSlotsAndQueues(t *testing.T) {
	l := limiter.New(limiter.Config{})
	defer func() { _ = l.Close(t.Context()) }()
	testenv.RequireNoError(t, l.SetRules(rule.Rule{
		ID: "backend", Scope: rule.ScopeGlobal, Algorithm: rule.Concurrency, Limit: 7, Window: "1h",
		Adaptive: &rule.Adaptive{Min: 1, Max: 10}, Queue: &rule.Queue{MaxWait: "1s"},
	}))
	var decision limiter.Decision
	for range 3 {
		var err error
		decision, err = l.Check(t.Context(), limiter.Request{})
		testenv.RequireNoError(t, err)
	}
	_, err := l.Settle(t.Context(), limiter.Settlement{Ticket: decision.Ticket, Status: 200})
	testenv.RequireNoError(t, err)

	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(NewConcurrencyCollector(l))
	families, err := registry.Gather()
	testenv.RequireNoError(t, err)
	actual := map[string]float64{}
	for _, family := range families {
		metric := family.GetMetric()[0]
		actual[family.GetName()] = metric.GetGauge().GetValue() + float64(metric.GetSummary().GetSampleCount())
	}
	expected := map[string]float64{
		"weir_concurrency_limit": 7, "weir_concurrency_in_flight": 2, "weir_concurrency_latency_seconds": 1,
		"weir_queue_waiting": 0, "weir_queue_wait_seconds": 0,
	}
	if !maps.Equal(actual, expected) {
		t.Errorf("values and sample counts = %v, expected %v", actual, expected)
	}
}
