package web

import (
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
)

var (
	waitingStyle = chart.Style{Color: "amber", Texture: chart.DiagonalUp}
	limitStyle   = chart.Style{Color: "red", Texture: chart.Solid}
)

// buildConcurrencyCharts returns no charts unless r adapts, shares slots or queues. The legends show the last second.
func buildConcurrencyCharts(r *rule.Rule, series model.ConcurrencySeries) []chart.Chart {
	hasSlots := r.Algorithm == rule.Concurrency && (r.Adaptive != nil || r.Share != nil)
	if !hasSlots && r.Queue == nil {
		return nil
	}
	newChart := func(id, title string, unit chart.Unit) chart.Chart {
		return chart.Chart{ID: id, Title: title + ", last 5 minutes", Unit: unit, EmptyText: "No requests", Start: series.Start, Step: time.Second}
	}
	newSeries := func(name string, style chart.Style, unit chart.Unit, getValue func(model.RuleConcurrency) float64) chart.Series {
		values := make([]float64, len(series.Points))
		for i, point := range series.Points {
			values[i] = getValue(point)
		}
		return chart.Series{Name: name, Style: style, Values: values, Summary: unit.Format(values[len(values)-1])}
	}
	counts, times := newChart("in-flight", "Waiting requests", chart.Count), newChart("backend-latency", "Mean queue wait", chart.Seconds)
	if hasSlots {
		counts, times = newChart(counts.ID, "Requests in flight", chart.Count), newChart(times.ID, "Mean latency", chart.Seconds)
		counts.Series = append(counts.Series, newSeries("in flight", allowedStyle, chart.Count, func(p model.RuleConcurrency) float64 { return float64(p.InFlight) }))
		counts.Overlays = append(counts.Overlays, newSeries("limit", limitStyle, chart.Count, func(p model.RuleConcurrency) float64 { return float64(p.Limit) }))
		times.Series = append(times.Series, newSeries("backend", allowedStyle, chart.Seconds, func(p model.RuleConcurrency) float64 { return p.LatencySeconds }))
	}
	if r.Queue != nil {
		counts.Series = append(counts.Series, newSeries("waiting", waitingStyle, chart.Count, func(p model.RuleConcurrency) float64 { return float64(p.Waiting) }))
		times.Series = append(times.Series, newSeries("queue wait", waitingStyle, chart.Seconds, func(p model.RuleConcurrency) float64 { return p.QueueWaitSeconds }))
	}
	return []chart.Chart{counts, times}
}
