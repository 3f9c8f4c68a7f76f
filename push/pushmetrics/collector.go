// Package pushmetrics exports a worker's metrics to Prometheus. It is separate from package push, so that
// programs without Prometheus do not link it. No label depends on a key or a tenant, and only those of
// [RuleCounter] and [NewConcurrencyCollector] on a rule.
package pushmetrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/push/internal/stats"
	"github.com/weir-limiter/weir/rule"
)

var (
	decisionsDesc = prometheus.NewDesc("weir_decisions_total", "Decisions made by this worker.", []string{"outcome", "scope", "priority"}, nil)
	latencyDesc   = prometheus.NewDesc("weir_decision_seconds", "Time taken by a sample of decisions.", nil, nil)
)

// NewCollector returns a collector that reads agent, which must be started, and its limiter at each scrape.
func NewCollector(agent *push.Agent) prometheus.Collector { return collector{agent} }

type collector struct{ agent *push.Agent }

func (c collector) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, descs) }

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	totals := c.agent.Totals()
	l := c.agent.Limiter()
	status := l.Status()
	collectDecisions(metrics, totals)
	metrics <- newLatencyHistogram(totals)
	metrics <- newCounter("weir_degraded_decisions_total", "Decisions made by a failure mode.", float64(totals.Degraded))
	metrics <- newGauge("weir_degraded", "1 while the worker decides by failure modes.", boolToFloat(status.Degraded))
	metrics <- newGauge("weir_keys", "Counters held in memory.", float64(status.Keys))
	metrics <- newGauge("weir_max_keys", "The maximum number of counters in memory.", float64(status.MaxKeys))
	metrics <- newCounter("weir_store_calls_total", "Round trips to Redis.", float64(status.StoreCalls))
	metrics <- newCounter("weir_store_keys_total", "Counters sent to Redis.", float64(status.StoreKeys))
	metrics <- newCounter("weir_store_errors_total", "Round trips to Redis that failed.", float64(status.StoreErrors))
	metrics <- newCounter("weir_store_waits_total", "Checks that waited for Redis.", float64(status.Waits))
	metrics <- newGauge("weir_rules_revision", "The revision that the worker enforces.", float64(l.Revision()))
	if c.agent.HasServer() {
		metrics <- newGauge("weir_server_connected", "1 while the worker is connected to a server.", boolToFloat(c.agent.Connected()))
		metrics <- newGauge("weir_report_backlog_rows", "Rows of counts and usage that no server has stored.", float64(c.agent.Backlog()))
	}
}

// collectDecisions sends a counter for each possible outcome, scope and priority, even if it is zero, so that
// the set of series never changes.
func collectDecisions(metrics chan<- prometheus.Metric, totals *stats.Totals) {
	sendCounters := func(scope rule.Scope, outcome protocol.Outcome) {
		for _, priority := range rule.Priorities {
			count := totals.Decisions[protocol.ClassOf(scope, priority, outcome)]
			metrics <- prometheus.MustNewConstMetric(decisionsDesc, prometheus.CounterValue, float64(count),
				string(outcome), string(cmp.Or(scope, "none")), string(priority))
		}
	}
	sendCounters("", protocol.Allowed)
	for _, scope := range rule.Scopes {
		sendCounters(scope, protocol.Allowed)
		for _, reason := range limiter.Reasons {
			sendCounters(scope, protocol.Outcome(reason))
		}
	}
}

// newLatencyHistogram exports every second bucket, so that each bound is twice the previous one.
func newLatencyHistogram(totals *stats.Totals) prometheus.Metric {
	var cumulativeCount uint64
	buckets := map[float64]uint64{}
	for bucket, count := range totals.Latencies {
		cumulativeCount += uint64(count)
		if bucket%2 == 0 {
			buckets[protocol.LatencyBound(bucket).Seconds()] = cumulativeCount
		}
	}
	return prometheus.MustNewConstHistogram(latencyDesc, cumulativeCount, totals.LatencySum.Seconds(), buckets)
}

func newGauge(name, help string, value float64) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, value)
}

func newCounter(name, help string, value float64) prometheus.Metric {
	return prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, value)
}

func boolToFloat(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
