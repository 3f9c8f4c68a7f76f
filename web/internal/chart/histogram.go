package chart

import (
	"math"
	"slices"
)

const (
	// minHistogramBars keeps a few bars from filling the whole width.
	minHistogramBars = 8
	// maxHistogramLabels fit on a phone.
	maxHistogramLabels = 8
)

// Histogram counts values on a logarithmic axis. Counts[i] is the number of values in (2^(i-1), 2^i].
type Histogram struct {
	Title  string
	Counts []float64
	// Threshold is drawn as a vertical line.
	Threshold Threshold
}

type histogramBar struct {
	x, y, width, height, label string
	isAboveThreshold           bool
}

// computeLayout returns the bars, and a plot with the axes and the threshold's horizontal position.
func (h Histogram) computeLayout() (bars []histogramBar, p plot) {
	thresholdColumn := math.Log2(max(h.Threshold.Value, 0.5)) + 1
	columnCount := max(len(h.Counts), int(thresholdColumn)+1, minHistogramBars)
	columnWidth := 1 / float64(columnCount)
	p.threshold = formatPercent(thresholdColumn * columnWidth)
	step, rows := chooseScale(max(slices.Max(append([]float64{0}, h.Counts...)), 4)) // At least 4 keeps the ticks whole.
	for row := range rows + 1 {
		p.yTicks = append(p.yTicks, tick{formatPercent(1 - float64(row)/float64(rows)), FormatCompact(step * float64(row))})
	}
	for column := 0; column < columnCount-1; column += (columnCount + maxHistogramLabels - 1) / maxHistogramLabels {
		p.xTicks = append(p.xTicks, tick{formatPercent(float64(column+1) * columnWidth), FormatCompact(math.Exp2(float64(column)))})
	}
	for column, count := range h.Counts {
		if count == 0 {
			continue
		}
		height := max(count/(step*float64(rows)), 0.01) // A single outlier stays visible beside thousands.
		upperBound := math.Exp2(float64(column))
		bars = append(bars, histogramBar{
			x: formatPercent((float64(column) + 0.04) * columnWidth), width: formatPercent(0.92 * columnWidth),
			y: formatPercent(1 - height), height: formatPercent(height),
			label:            FormatCompact(count) + " with a peak up to " + FormatCompact(upperBound),
			isAboveThreshold: math.Floor(upperBound/2) >= h.Threshold.Value,
		})
	}
	return bars, p
}
