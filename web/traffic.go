package web

import (
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	// maxMarkers is about one marker per three pixels of a chart. More would be indistinguishable.
	maxMarkers = 200
	// currentRatePoints is the number of one-second points that are averaged for the current rate, to smooth it.
	currentRatePoints = 5
	// maxNamedSubjects is the number of subjects that fit in the sentence about a trial.
	maxNamedSubjects = 3
)

// timeRange is a selectable interval.
type timeRange struct {
	// name is the value of the "range" parameter.
	name string
	// label is the text of the range's link, and description is its length within a sentence.
	label, description string
	length             time.Duration
	// refreshInterval grows with length, because longer ranges change more slowly and cost more to query.
	refreshInterval time.Duration
	// to is the end of a fixed range. It is zero for one that ends now.
	to time.Time
}

var timeRanges = []timeRange{
	{name: "", label: "Live", description: "5 min", length: model.Live, refreshInterval: feedInterval},
	{name: "hour", label: "Hour", description: "60 min", length: model.Hour, refreshInterval: 5 * feedInterval},
	{name: "day", label: "Day", description: "24 hours", length: model.Day, refreshInterval: 30 * feedInterval},
	{name: "week", label: "Week", description: "7 days", length: model.Week, refreshInterval: 30 * feedInterval},
	{name: "month", label: "Month", description: "30 days", length: model.Month, refreshInterval: 30 * feedInterval},
}

// traffic holds the statistics of one rule, or of all rules, over a time range.
type traffic struct {
	model.Series
	timeRange timeRange
	top       model.Top
	// refusals replaces top in a fixed range.
	refusals refusalList
	markers  []chart.Marker
	// firstPoint is the index of the first point with data. The points before it precede the current trial.
	firstPoint int
}

// loadTraffic reads the statistics of one rule, or of all rules if ruleID is empty.
func (c *console) loadTraffic(r request, ruleID string) (t traffic, err error) {
	if t.timeRange, err = r.selectTimeRange(""); err != nil {
		return t, err
	}
	if err := t.loadCounts(r, ruleID); err != nil {
		return t, err
	}
	if c.service.IsDatabaseDown() {
		return t, nil
	}
	query := model.HistoryQuery{Rule: ruleID, Limit: maxMarkers}
	query.From, query.To = t.timeRange.resolveBounds()
	revisions, err := c.service.ListRevisions(r.Context(), r.principal, query)
	t.markers = buildMarkers(revisions)
	return t, err
}

// loadCounts reads the series, and who was refused: exactly for a fixed range, and from samples for the others.
func (t *traffic) loadCounts(r request, ruleID string) (err error) {
	if t.timeRange.isFixed() {
		from, to := t.timeRange.resolveBounds()
		if t.Series, err = r.fleet.GetSeriesBetween(r.Context(), from, to, ruleID); err != nil {
			return err
		}
		t.refusals, err = loadRefusals(r, model.RefusalQuery{Rule: ruleID}, t.timeRange)
		return err
	}
	if t.Series, err = r.fleet.GetSeries(r.Context(), t.timeRange.length, ruleID); err != nil {
		return err
	}
	t.top, err = r.fleet.GetTop(r.Context(), t.timeRange.length, ruleID, topListRows)
	return err
}

func buildMarkers(revisions []model.Revision) (markers []chart.Marker) {
	for _, revision := range revisions {
		label := "Revision " + formatInt(revision.Revision) + " by " + revision.Actor + ": " + revision.Summary
		markers = append(markers, chart.Marker{At: revision.At, Label: label})
	}
	return markers
}

func countChecks(c model.Counts) int64   { return c.Allowed + countRefusals(c) }
func countRefusals(c model.Counts) int64 { return c.Refused + c.WouldRefuse }
func countAllowed(c model.Counts) int64  { return c.Allowed }

// measureElapsedSeconds returns the time that point covers so far. Dividing the last, incomplete point by a full
// step would look like a drop in traffic. Reports arrive up to one second late, hence the subtraction.
func (t traffic) measureElapsedSeconds(point model.Point) float64 {
	elapsed := time.Since(point.At) - time.Second
	return max(min(t.Step, elapsed), time.Second).Seconds()
}

// buildRateMetric returns checks per second: the current rate for the live range, and the mean for the others.
func (t traffic) buildRateMetric() ui.Metric {
	points := t.Points[t.firstPoint:]
	kind := "mean"
	if t.timeRange == timeRanges[0] {
		points = points[max(len(points)-currentRatePoints, 0):]
		kind = "now"
	}
	var checkCount, seconds float64
	for _, point := range points {
		checkCount += float64(countChecks(point.Counts))
		seconds += t.measureElapsedSeconds(point)
	}
	return ui.Metric{
		Value: chart.FormatCompact(checkCount / seconds),
		Note:  kind + " · " + ui.FormatCompact(countChecks(t.Total.Counts)) + " in " + t.timeRange.description,
	}
}

func (t traffic) buildRefusalMetric() ui.Metric {
	return ui.Metric{
		Value: formatRefusalRatio(t.Total.Counts),
		Note:  ui.FormatCount(countRefusals(t.Total.Counts)) + " in " + t.timeRange.description,
	}
}

func formatRefusalRatio(c model.Counts) string {
	return ui.FormatPercent(ui.ComputeRatio(countRefusals(c), countChecks(c)))
}

func (t traffic) buildLatencyMetric() ui.Metric {
	return ui.Metric{Value: chart.Seconds.Format(t.Total.P99.Seconds()), Note: "median " + chart.Seconds.Format(t.Total.P50.Seconds())}
}

// formatMostRefused lists the most refused tenants or, if there are none, keys and addresses.
func (t traffic) formatMostRefused() string {
	rows := t.top.Tenants
	if len(rows) == 0 {
		rows = slices.Concat(t.top.Keys, t.top.Addresses)
	}
	var names []string
	for _, row := range rows[:min(len(rows), maxNamedSubjects)] {
		names = append(names, row.Name)
	}
	return strings.Join(names, ", ")
}
