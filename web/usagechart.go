package web

import (
	"cmp"
	"time"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/chart"
)

const (
	// maxHourlyRange is the longest range that is charted by hour, with 168 points.
	maxHourlyRange = model.Week
	// maxUsageChartRange covers a year. A longer query is charted for its last days.
	maxUsageChartRange = 400 * model.Day
)

// usageStyles has a distinct color and dash pattern for each of the maxUsageTotals lines.
var usageStyles = [maxUsageTotals]chart.Style{
	{Color: "blue", Texture: chart.Solid},
	{Color: "amber", Texture: chart.Vertical},
	{Color: "teal", Texture: chart.Dots},
	{Color: "violet", Texture: chart.Horizontal},
	{Color: "slate", Texture: chart.Crosshatch},
}

// loadUsageChart returns one line for each rule in totals. They are not stacked, because a request counts under
// each rule that applied to it.
func loadUsageChart(r request, query model.UsageQuery, totals []model.UsageTotal) (chart.Chart, error) {
	c := chart.Chart{ID: "usage-chart", Title: "Admitted cost by rule", Unit: chart.Count, EmptyText: "No usage", Step: time.Hour}
	query.By = "hour"
	if query.To.Sub(query.From) > maxHourlyRange {
		c.Step = model.Day
		query.By = "day"
	}
	// Future periods would be drawn as zero usage.
	if currentPeriodEnd := time.Now().Truncate(c.Step).Add(c.Step); currentPeriodEnd.Before(query.To) && currentPeriodEnd.After(query.From) {
		query.To = currentPeriodEnd
	}
	if query.To.Sub(query.From) > maxUsageChartRange {
		query.From = query.To.Add(-maxUsageChartRange)
	}
	c.Start = query.From
	query.SumTenants = true
	query.Split = false
	pointCount := max(int(query.To.Sub(query.From)/c.Step), 2) // A line needs two points.
	for i, total := range totals {
		query.Rule = total.Rule
		page, _, err := r.fleet.PreviewUsage(r.Context(), query)
		if err != nil {
			return c, err
		}
		values := make([]float64, pointCount)
		for _, row := range page.Usage {
			if row.Rule == total.Rule && row.Unit == total.Unit { // An empty query.Rule selects all rules.
				values[row.Hour.Sub(c.Start)/c.Step] = max(float64(row.Cost), 0)
			}
		}
		c.Overlays = append(c.Overlays, chart.Series{Name: formatUsageRule(total.Rule), Style: usageStyles[i], Values: values})
	}
	return c, nil
}

func formatUsageRule(id string) string { return cmp.Or(id, "no rule") }
