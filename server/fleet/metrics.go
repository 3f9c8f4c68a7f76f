package fleet

import "github.com/prometheus/client_golang/prometheus"

// Describe implements [prometheus.Collector].
func (h *Hub) Describe(descs chan<- *prometheus.Desc) { prometheus.DescribeByCollect(h, descs) }

// Collect implements [prometheus.Collector]. The weir_fleet metrics are the same on every server, and the
// weir_server metrics add up across servers. Workers export their own decision counts.
func (h *Hub) Collect(out chan<- prometheus.Metric) {
	emit := func(valueType prometheus.ValueType, name, help string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), valueType, float64(value))
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	connected := h.registry.ListWorkers()
	revision := h.rules.Current().Number()
	var degradedCount, behindCount int64
	for _, worker := range connected {
		if worker.Degraded {
			degradedCount++
		}
		if worker.IsBehind(revision) {
			behindCount++
		}
	}
	emit(gauge, "weir_fleet_revision", "The revision that is sent to workers.", revision)
	emit(gauge, "weir_fleet_workers", "Workers connected to any server.", int64(len(connected)))
	emit(gauge, "weir_fleet_workers_degraded", "Workers that decide by failure modes.", degradedCount)
	emit(gauge, "weir_fleet_workers_behind", "Workers that do not enforce the latest revision.", behindCount)
	emit(gauge, "weir_fleet_workers_lost", "Workers that recently disconnected without an orderly exit.", int64(len(h.registry.ListLostWorkers())))
	emit(gauge, "weir_server_workers", "Workers connected to this server.", h.registry.CountLocalWorkers())
	emit(gauge, "weir_server_alerts_firing", "Firing alerts, if this server holds the alert lease.", h.evaluator.CountFiring())
	emit(counter, "weir_server_reports_total", "Reports that this server acknowledged as stored.", h.registry.CountStoredReports())
	emit(counter, "weir_server_failures_total", "Failed attempts to store reports, roll up history or send alerts.", h.jobFailureCount.Load())
	emit(counter, "weir_server_webhook_failures_total", "Notifications that the webhook did not accept.", h.evaluator.CountWebhookFailures())
}
