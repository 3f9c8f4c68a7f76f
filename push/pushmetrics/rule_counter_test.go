package pushmetrics

import (
	"fmt"
	"maps"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/rule"
)

// expectRuleSeries compares the number of series, and those that are not zero, by "rule outcome".
func expectRuleSeries(t *testing.T, counter *RuleCounter, seriesCount int, expected map[string]float64) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(counter)
	families, err := registry.Gather()
	testenv.RequireNoError(t, err)
	actual := map[string]float64{}
	for _, metric := range families[0].GetMetric() {
		if value := metric.GetCounter().GetValue(); value != 0 {
			actual[metric.GetLabel()[1].GetValue()+" "+metric.GetLabel()[0].GetValue()] = value
		}
	}
	if actualCount := len(families[0].GetMetric()); actualCount != seriesCount || !maps.Equal(actual, expected) {
		t.Errorf("%d series with %v, expected %d with %v", actualCount, actual, seriesCount, expected)
	}
}

func TestRuleCounter_CountsByRuleWithBoundedSeries(t *testing.T) {
	agent, err := push.NewAgent(push.Config{})
	testenv.RequireNoError(t, err)
	counter := NewRuleCounter(agent, 2)
	l := limiter.New(limiter.Config{Observer: counter})
	defer func() { _ = l.Close(t.Context()) }()
	counter.SetLimiter(l)
	rules := []rule.Rule{
		{ID: "b-shadow", Scope: rule.ScopeTenant, Limit: 1, Window: "1d", Action: rule.Shadow},
		{ID: "a-plan", Scope: rule.ScopeKey, Limit: 2, Window: "1d"},
	}
	for i := range 50 {
		rules = append(rules, rule.Rule{ID: fmt.Sprint("c-", i), Scope: rule.ScopeTenant, Limit: 99, Window: "1d"})
	}
	testenv.RequireNoError(t, l.SetRules(rules...))
	for range 3 {
		_, err := l.Check(t.Context(), limiter.Request{Tenant: "acme", Key: "first", SecondKey: "second"})
		testenv.RequireNoError(t, err)
	}
	expectRuleSeries(t, counter, 9, map[string]float64{
		"a-plan allowed": 2, "a-plan refused": 1, "b-shadow allowed": 1, "b-shadow would_refuse": 2, "(other) allowed": 100,
	})

	testenv.RequireNoError(t, l.SetRules(rules[1]))
	expectRuleSeries(t, counter, 6, map[string]float64{"a-plan allowed": 2, "a-plan refused": 1, "(other) allowed": 100})
}
