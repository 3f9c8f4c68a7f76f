package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push/pushmetrics"
)

const prometheusDirectory = "../../deploy/prometheus/"

// scrapeMetrics returns each metric's sum over its series, and the number of series.
func scrapeMetrics(registry *prometheus.Registry) (sums map[string]float64, seriesCount int) {
	sums = map[string]float64{}
	for _, family := range must(registry.Gather()) {
		for _, metric := range family.GetMetric() {
			sums[family.GetName()] += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
			seriesCount++
		}
	}
	return sums, seriesCount
}

func findMetricNames(path string) map[string]bool {
	names := map[string]bool{}
	for _, match := range regexp.MustCompile(`(weir_[a-z_]+?)(_bucket)?\b`).FindAllStringSubmatch(string(must(os.ReadFile(path))), -1) {
		names[match[1]] = true
	}
	return names
}

func TestMetrics_HaveFixedSeriesAndAreDocumented(t *testing.T) {
	t.Parallel()
	s := startServer(t, openSQLite(t), newTenantRule("plan", 1))
	w := s.startWorker()
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(s.hub.Load(), pushmetrics.NewCollector(w.agent))
	s.waitForRollout(1, 1)
	_, initialSeriesCount := scrapeMetrics(registry)
	for i := range 100_000 {
		w.check(1, limiter.Request{Tenant: fmt.Sprint(i % 1000), Key: fmt.Sprint(i)})
	}
	sums, seriesCount := scrapeMetrics(registry)
	expectEqual(t, "series count", seriesCount, initialSeriesCount)
	expectEqual(t, "weir_decisions_total", sums["weir_decisions_total"], 100_000)
	expectEqual(t, "weir_fleet_workers", sums["weir_fleet_workers"], 1)
	for name := range findMetricNames(prometheusDirectory + "alerts.yml") {
		if _, exists := sums[name]; !exists {
			t.Errorf("alerts.yml reads %s, which is not exported", name)
		}
	}
	documented := findMetricNames("../../docs/observability.md")
	for name := range sums {
		if !documented[name] {
			t.Errorf("%s is not in docs/observability.md", name)
		}
	}
}

func TestAlertRules_PassPromtool(t *testing.T) {
	promtool := testenv.RequireProgram(t, "promtool")
	for _, args := range [][]string{{"check", "rules", prometheusDirectory + "alerts.yml"}, {"test", "rules", prometheusDirectory + "alerts_test.yml"}} {
		if output, err := exec.CommandContext(t.Context(), promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
