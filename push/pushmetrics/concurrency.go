package pushmetrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
)

var (
	limitDesc          = newRuleDesc("weir_concurrency_limit", "The fleet's current limit of a concurrency rule that adapts or shares.")
	inFlightDesc       = newRuleDesc("weir_concurrency_in_flight", "Slots that this worker holds for such a rule.")
	backendLatencyDesc = newRuleDesc("weir_concurrency_latency_seconds", "Time from the check to the settlement of its successful requests.")
	waitingDesc        = newRuleDesc("weir_queue_waiting", "Requests that wait in a rule's queues on this worker.")
	queueWaitDesc      = newRuleDesc("weir_queue_wait_seconds", "Time that requests spent in a rule's queues, whether or not they were admitted.")
)

func newRuleDesc(name, help string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, []string{"rule"}, nil)
}

// NewConcurrencyCollector returns a collector of the rules of l that adapt, share slots or queue. It exports the first
// 200 rules with slots, and the first 200 with a queue.
func NewConcurrencyCollector(l *limiter.Limiter) prometheus.Collector { return concurrencyCollector{l} }

type concurrencyCollector struct{ limiter *limiter.Limiter }

func (c concurrencyCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{limitDesc, inFlightDesc, backendLatencyDesc, waitingDesc, queueWaitDesc} {
		descs <- desc
	}
}

func (c concurrencyCollector) Collect(metrics chan<- prometheus.Metric) {
	pools, queues := c.limiter.ConcurrencyStats(), c.limiter.QueueStats()
	for _, s := range pools[:min(len(pools), protocol.MaxConcurrencyReadings)] {
		metrics <- prometheus.MustNewConstMetric(limitDesc, prometheus.GaugeValue, float64(s.Limit), s.Rule)
		metrics <- prometheus.MustNewConstMetric(inFlightDesc, prometheus.GaugeValue, float64(s.InFlight), s.Rule)
		metrics <- prometheus.MustNewConstSummary(backendLatencyDesc, uint64(s.Succeeded), s.LatencySeconds, nil, s.Rule)
	}
	for _, s := range queues[:min(len(queues), protocol.MaxConcurrencyReadings)] {
		metrics <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, float64(s.Waiting), s.Rule)
		metrics <- prometheus.MustNewConstSummary(queueWaitDesc, uint64(s.Finished), s.WaitSeconds, nil, s.Rule)
	}
}
