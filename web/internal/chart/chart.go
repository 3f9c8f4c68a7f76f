// Package chart renders time series as SVG that scales to any width without scripts or inline styles.
package chart

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Chart is a set of series with the same evenly spaced timestamps.
type Chart struct {
	// ID must be unique on the page.
	ID    string
	Title string
	Unit  Unit
	Start time.Time
	Step  time.Duration
	// Series are stacked from the first upwards. If LogLines is set, each is a separate line on a
	// logarithmic axis, which suits latencies.
	Series   []Series
	LogLines bool
	// Overlays are drawn as separate lines on the linear axis of the stacked series.
	Overlays  []Series
	Threshold Threshold
	Markers   []Marker
	// EmptyText is shown when every value is zero.
	EmptyText string
}

// Series is one band or line. All series of a chart have the same number of values.
type Series struct {
	Name   string
	Style  Style
	Values []float64
	// Summary follows the name in the legend.
	Summary string
}

// Style identifies a series by both a stylesheet color and a texture, so that it does not depend on color vision.
type Style struct {
	Color   string
	Texture Texture
}

// Texture is the fill pattern of a band or the dash pattern of a line.
type Texture string

// The textures.
const (
	Solid        Texture = "solid"
	DiagonalUp   Texture = "diagonal-up"
	DiagonalDown Texture = "diagonal-down"
	Dots         Texture = "dots"
	Vertical     Texture = "vertical"
	Horizontal   Texture = "horizontal"
	Crosshatch   Texture = "crosshatch"
)

// Threshold is a labeled horizontal line. It is omitted if Label is empty.
type Threshold struct {
	Label string
	Value float64
}

// Marker labels the time of an event.
type Marker struct {
	At    time.Time
	Label string
}

// viewBoxSize is the width and height of the path coordinate space, which is scaled to the plot.
// With 1,000 units, integer coordinates are accurate to about one pixel.
const viewBoxSize = 1000

// plot is the computed layout of a chart.
type plot struct {
	bands     []band
	yTicks    []tick
	xTicks    []tick
	timeTicks []timeTick
	markers   []markerTick
	threshold string
	isEmpty   bool
}

type band struct {
	Series
	clipID, area, outline string
}

// isLine reports whether b is drawn as a line and not as a filled area.
func (b band) isLine() bool { return b.area == "" }

type tick struct{ position, label string }

// timeTick has what a script needs to format its label in another time zone.
type timeTick struct {
	tick
	at     time.Time
	layout string
}

type markerTick struct {
	tick
	point int
}

func (c Chart) countPoints() int {
	series := slices.Concat(c.Series, c.Overlays)
	if len(series) == 0 {
		return 0
	}
	return len(series[0].Values)
}

func (c Chart) computeLayout() plot {
	tops, peak := c.stackSeries()
	for _, overlay := range c.Overlays {
		peak = max(peak, slices.Max(overlay.Values))
	}
	p := plot{isEmpty: peak == 0, timeTicks: c.buildTimeTicks(), markers: c.placeMarkers()}
	if c.LogLines && peak > 0 {
		p.addLogLines(c, peak)
		return p
	}
	// A threshold over ten times the peak would flatten the series, so only the legend shows it.
	showThreshold := c.Threshold.Label != "" && c.Threshold.Value <= 10*peak
	if showThreshold {
		peak = max(peak, c.Threshold.Value)
	}
	step, rows := chooseScale(peak)
	top := step * float64(rows)
	for row := range rows + 1 {
		p.yTicks = append(p.yTicks, tick{formatPercent(1 - float64(row)/float64(rows)), c.Unit.Format(step * float64(row))})
	}
	if showThreshold {
		p.threshold = formatPercent(1 - c.Threshold.Value/top)
	}
	baseline := make([]float64, c.countPoints())
	for i, series := range c.Series {
		if slices.ContainsFunc(series.Values, func(v float64) bool { return v > 0 }) {
			p.bands = append(p.bands, band{
				Series:  series,
				clipID:  c.ID + "-band-" + strconv.Itoa(i),
				area:    buildAreaPath(baseline, tops[i], top),
				outline: buildOutlinePath(series.Values, tops[i], top, 1),
			})
		}
		baseline = tops[i]
	}
	for _, overlay := range c.Overlays {
		if slices.Max(overlay.Values) > 0 {
			p.bands = append(p.bands, band{Series: overlay, outline: buildOutlinePath(overlay.Values, overlay.Values, top, 1)})
		}
	}
	return p
}

// addLogLines lays out a logarithmic axis with at most seven ticks. A zero value is a gap in its line.
func (p *plot) addLogLines(c Chart, peak float64) {
	minValue := peak
	for _, series := range c.Series {
		for _, value := range series.Values {
			if value > 0 {
				minValue = min(minValue, value)
			}
		}
	}
	bottom := math.Floor(math.Log10(minValue))
	decades := max(math.Ceil(math.Log10(peak))-bottom, 1)
	for decade := 0.0; decade <= decades; decade += math.Ceil(decades / 6) {
		p.yTicks = append(p.yTicks, tick{formatPercent(1 - decade/decades), c.Unit.Format(math.Pow(10, bottom+decade))})
	}
	for _, series := range c.Series {
		heights := make([]float64, len(series.Values))
		for i, value := range series.Values {
			heights[i] = math.Log10(max(value, minValue)) - bottom
		}
		p.bands = append(p.bands, band{Series: series, outline: buildOutlinePath(series.Values, heights, decades, 0)})
	}
}

// stackSeries returns the cumulative values of each series, and their maximum.
func (c Chart) stackSeries() (tops [][]float64, peak float64) {
	for i, series := range c.Series {
		top := slices.Clone(series.Values)
		for j := range top {
			if i > 0 && !c.LogLines {
				top[j] += tops[i-1][j]
			}
			peak = max(peak, top[j])
		}
		tops = append(tops, top)
	}
	return tops, peak
}

// chooseScale returns a step of 1, 2 or 5 times a power of ten, and the number of steps (at most 5) that cover peak.
func chooseScale(peak float64) (step float64, rows int) {
	if peak <= 0 {
		return 1, 1
	}
	magnitude := math.Pow(10, math.Floor(math.Log10(peak/5)))
	for _, factor := range []float64{1, 2, 5, 10} {
		step = factor * magnitude
		if peak <= 5*step {
			break
		}
	}
	return step, int(math.Ceil(peak / step))
}

func (c Chart) span() time.Duration { return c.Step * time.Duration(c.countPoints()-1) }

var tickSpacings = []time.Duration{
	10 * time.Second, time.Minute, 5 * time.Minute, 10 * time.Minute, time.Hour, 4 * time.Hour,
	12 * time.Hour, 24 * time.Hour, 7 * 24 * time.Hour, 30 * 24 * time.Hour, 90 * 24 * time.Hour,
}

func (c Chart) buildTimeTicks() []timeTick {
	span := c.span()
	spacingIndex := slices.IndexFunc(tickSpacings, func(spacing time.Duration) bool { return span <= 7*spacing })
	if span <= 0 || spacingIndex < 0 {
		return nil
	}
	spacing := tickSpacings[spacingIndex]
	layout := "15:04"
	if spacing < time.Minute {
		layout = time.TimeOnly
	} else if spacing >= 24*time.Hour {
		layout = "Jan 2"
	}
	var ticks []timeTick
	for at := c.Start.Truncate(spacing).Add(spacing); at.Sub(c.Start) < span; at = at.Add(spacing) {
		// A label within 3% of either end would be clipped.
		if position := float64(at.Sub(c.Start)) / float64(span); position > 0.03 && position < 0.97 {
			ticks = append(ticks, timeTick{tick{formatPercent(position), at.UTC().Format(layout)}, at, layout})
		}
	}
	return ticks
}

// placeMarkers keeps the first marker of each point, so that a burst of events renders as one line.
func (c Chart) placeMarkers() []markerTick {
	var marks []markerTick
	isMarked := map[int]bool{}
	for _, marker := range c.Markers {
		if c.span() <= 0 || marker.At.Before(c.Start) {
			continue
		}
		last := c.countPoints() - 1
		point := min(int(marker.At.Sub(c.Start)/c.Step), last)
		if !isMarked[point] {
			isMarked[point] = true
			marks = append(marks, markerTick{tick{formatPercent(float64(point) / float64(last)), marker.Label}, point})
		}
	}
	return marks
}

func buildAreaPath(baseline, upper []float64, top float64) string {
	var path []byte
	command := byte('M')
	for i := range upper {
		path = appendPoint(path, command, i, upper, top)
		command = ' '
	}
	for i := range slices.Backward(baseline) {
		path = appendPoint(path, command, i, baseline, top)
	}
	return string(append(path, 'Z'))
}

// buildOutlinePath outlines a series only within radius points of a nonzero value, so that an idle series does not
// cover the outline of the one below.
func buildOutlinePath(values, heights []float64, top float64, radius int) string {
	var path []byte
	command := byte('M')
	for i := range values {
		if slices.Max(values[max(i-radius, 0):min(i+radius+1, len(values))]) == 0 {
			command = 'M'
			continue
		}
		path = appendPoint(path, command, i, heights, top)
		if command == 'M' {
			path = appendPoint(path, ' ', i, heights, top) // A zero-length segment renders an isolated point as a dot.
		}
		command = ' '
	}
	return string(path)
}

func appendPoint(path []byte, command byte, i int, heights []float64, top float64) []byte {
	path = strconv.AppendInt(append(path, command), int64(i*viewBoxSize/max(len(heights)-1, 1)), 10)
	return strconv.AppendInt(append(path, ','), int64(math.Round(viewBoxSize*(1-heights[i]/top))), 10)
}

func formatPercent(ratio float64) string { return strconv.FormatFloat(100*ratio, 'f', 2, 64) + "%" }

// formatValues joins the formatted values of s with "|", for the tooltip script.
func (c Chart) formatValues(s Series) string {
	texts := make([]string, len(s.Values))
	for i, value := range s.Values {
		texts[i] = c.Unit.Format(value)
	}
	return strings.Join(texts, "|")
}

// buildSparklinePaths stacks refused on allowed, scaled to their combined peak.
func buildSparklinePaths(allowed, refused []float64) (lower, upper, outline string) {
	tops, peak := Chart{Series: []Series{{Values: allowed}, {Values: refused}}}.stackSeries()
	if peak == 0 {
		return "", "", ""
	}
	return buildAreaPath(make([]float64, len(allowed)), tops[0], peak), buildAreaPath(tops[0], tops[1], peak), buildOutlinePath(allowed, tops[0], peak, 1)
}
