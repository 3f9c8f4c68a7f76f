package web

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
	"github.com/weir-limiter/weir/web/internal/ui"
)

var (
	scopeStyles = map[rule.Scope]chart.Style{
		rule.ScopeIP:     {Color: "violet", Texture: chart.Horizontal},
		rule.ScopeGlobal: {Color: "red", Texture: chart.DiagonalUp},
		rule.ScopeTenant: {Color: "amber", Texture: chart.Solid},
		rule.ScopeUser:   {Color: "teal", Texture: chart.Vertical},
		rule.ScopeKey:    {Color: "blue", Texture: chart.Dots},
		rule.ScopeRoute:  {Color: "slate", Texture: chart.DiagonalDown},
	}
	// Admitted traffic has cool colors. Shed traffic has warm colors and diagonal hatching.
	admittedStyles = map[rule.Priority]chart.Style{
		rule.Critical: {Color: "violet", Texture: chart.Horizontal},
		rule.High:     {Color: "blue", Texture: chart.Solid},
		rule.Normal:   {Color: "teal", Texture: chart.Dots},
		rule.Low:      {Color: "slate", Texture: chart.Vertical},
	}
	shedStyles = map[rule.Priority]chart.Style{
		rule.High:   {Color: "red", Texture: chart.Crosshatch},
		rule.Normal: {Color: "orange", Texture: chart.DiagonalDown},
		rule.Low:    {Color: "amber", Texture: chart.DiagonalUp},
	}
	allowedStyle      = chart.Style{Color: "blue", Texture: chart.Solid}
	refusedStyle      = chart.Style{Color: "red", Texture: chart.DiagonalUp}
	otherRefusalStyle = chart.Style{Color: "red", Texture: chart.Solid}
	peakStyle         = chart.Style{Color: "slate", Texture: chart.Dots}
	medianStyle       = chart.Style{Color: "teal", Texture: chart.Dots}
	p99Style          = chart.Style{Color: "violet", Texture: chart.Solid}
)

func mapToFloats[T any](points []T, count func(T) int64) []float64 {
	values := make([]float64, len(points))
	for i, point := range points {
		values[i] = float64(count(point))
	}
	return values
}

func (t traffic) newChart(id, title, emptyText string) chart.Chart {
	return chart.Chart{ID: id, Title: title, EmptyText: emptyText, Start: t.Points[0].At, Step: t.Step, Markers: t.markers}
}

// buildRateSeries converts a count per point into a rate per second. The legend shows the total count.
func (t traffic) buildRateSeries(name string, style chart.Style, count func(model.Point) int64) chart.Series {
	values := mapToFloats(t.Points, count)
	for i, point := range t.Points {
		values[i] /= t.measureElapsedSeconds(point)
	}
	return chart.Series{Name: name, Style: style, Values: values, Summary: ui.FormatCompact(count(t.Total))}
}

func (t traffic) buildScopeChart() chart.Chart {
	c := t.newChart("by-scope", "429s by scope", "Nothing was refused")
	for _, scope := range rule.Scopes {
		countRefused := func(p model.Point) int64 { return p.RefusedByScope[scope] }
		c.Series = append(c.Series, t.buildRateSeries(string(scope), scopeStyles[scope], countRefused))
	}
	c.Overlays = t.buildPeakOverlay(func(p model.Point) int64 { return p.Peak.Refused })
	return c
}

// buildPeakOverlay returns a line of the highest one-second count within each point, if the range has peaks.
func (t traffic) buildPeakOverlay(count func(model.Point) int64) []chart.Series {
	if !t.HasPeaks {
		return nil
	}
	values := mapToFloats(t.Points, count)
	return []chart.Series{{Name: "peak second", Style: peakStyle, Values: values, Summary: chart.PerSecond.Format(slices.Max(values))}}
}

func getPeakChecks(p model.Point) int64 { return p.Peak.Checks }

// describeStep says what one point of c represents, because a mean hides the peaks within its step.
func describeStep(c chart.Chart) string {
	switch {
	case c.Step <= time.Second:
		return ""
	case c.Unit != chart.PerSecond:
		return "per " + ui.FormatDuration(c.Step) + " · "
	}
	return "means over " + ui.FormatDuration(c.Step) + " · "
}

func (t traffic) buildPriorityChart(capacity chart.Threshold) chart.Chart {
	c := t.newChart("by-priority", "Admitted and shed by priority", "No traffic")
	c.Threshold = capacity
	c.Overlays = t.buildPeakOverlay(getPeakChecks)
	for _, priority := range rule.Priorities {
		countAdmitted := func(p model.Point) int64 { return p.ByPriority[priority].Allowed }
		c.Series = append(c.Series, t.buildRateSeries(string(priority), admittedStyles[priority], countAdmitted))
	}
	for _, priority := range rule.Priorities[1:] { // Critical requests are never shed.
		countShed := func(p model.Point) int64 { return p.ByPriority[priority].Shed }
		c.Series = append(c.Series, t.buildRateSeries(string(priority)+" shed", shedStyles[priority], countShed))
	}
	return c
}

func (t traffic) buildOutcomeChart(refusedLabel string) chart.Chart {
	c := t.newChart("outcomes", "Checks", "No traffic")
	c.Overlays = t.buildPeakOverlay(getPeakChecks)
	c.Series = []chart.Series{
		t.buildRateSeries("allowed", allowedStyle, func(p model.Point) int64 { return p.Allowed }),
		t.buildRateSeries(strings.ToLower(refusedLabel), refusedStyle, func(p model.Point) int64 { return countRefusals(p.Counts) }),
	}
	return c
}

func (t traffic) buildLatencyChart() chart.Chart {
	c := t.newChart("latency", "Decision latency", "No traffic")
	c.Unit = chart.Seconds
	c.LogLines = true
	c.Series = []chart.Series{
		t.buildLatencySeries("median", medianStyle, func(p model.Point) time.Duration { return p.P50 }),
		t.buildLatencySeries("p99", p99Style, func(p model.Point) time.Duration { return p.P99 }),
	}
	return c
}

func (t traffic) buildLatencySeries(name string, style chart.Style, quantile func(model.Point) time.Duration) chart.Series {
	values := make([]float64, len(t.Points))
	for i, point := range t.Points {
		values[i] = quantile(point).Seconds()
	}
	return chart.Series{Name: name, Style: style, Values: values, Summary: chart.Seconds.Format(quantile(t.Total).Seconds())}
}

func (t traffic) buildRuleChart(r rule.Rule, refusedLabel string) chart.Chart {
	c := t.buildOutcomeChart(refusedLabel)
	if r.Purpose == rule.Capacity && r.Action != rule.Shadow {
		c = t.buildPriorityChart(chart.Threshold{})
		countOther := func(p model.Point) int64 { return p.Refused - p.Shed }
		c.Series = append(c.Series, t.buildRateSeries("other refusals", otherRefusalStyle, countOther))
	}
	if rate, ok := computeSharedRate(&r); ok {
		c.Threshold = chart.Threshold{Label: "limit", Value: rate}
	}
	return c
}

// computeSharedRate returns the limit of r per second. ok is true if all of the rule's traffic shares one counter
// of requests, which makes the rate comparable with the chart.
func computeSharedRate(r *rule.Rule) (rate float64, ok bool) {
	rate = float64(r.Limit) / r.Window.Length().Seconds()
	return rate, len(r.WithDefaults().Per) == 0 && r.Algorithm != rule.Concurrency && r.Unit == ""
}

// findCapacityThreshold returns the lowest enforced capacity limit that matches all requests. If there is none, it
// returns the highest limit that matches some requests.
func findCapacityThreshold(rules []rule.Rule) chart.Threshold {
	var global, partial chart.Threshold
	for i := range rules {
		r := &rules[i]
		if r.Purpose != rule.Capacity || cmp.Or(r.Action, rule.Reject) != rule.Reject {
			continue
		}
		rate, isShared := computeSharedRate(r)
		switch {
		case isShared && len(r.Match) == 0 && (global.Label == "" || rate < global.Value):
			global = chart.Threshold{Label: "capacity", Value: rate}
		case isShared && rate > partial.Value:
			partial = chart.Threshold{Label: "limit of " + r.ID, Value: rate}
		}
	}
	return cmp.Or(global, partial)
}
