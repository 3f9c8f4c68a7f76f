package chart

import (
	"math"
	"strconv"
)

// Unit is the unit of a chart's values.
type Unit int

// The units.
const (
	PerSecond Unit = iota
	Seconds
	Count
)

// Format formats value with three significant digits and its unit.
func (u Unit) Format(value float64) string {
	switch {
	case value == 0:
		return "0"
	case u == Count:
		return FormatCompact(value)
	case u == PerSecond:
		return FormatCompact(value) + "/s"
	case value < 0.9995e-6:
		return FormatCompact(value*1e9) + " ns"
	case value < 0.9995e-3:
		return FormatCompact(value*1e6) + " µs"
	case value < 0.9995:
		return FormatCompact(value*1e3) + " ms"
	}
	return FormatCompact(value) + " s"
}

// FormatCompact formats a non-negative value with three significant digits: 0.25, 17, 1.23k, 40M.
func FormatCompact(value float64) string {
	if value == 0 {
		return "0"
	}
	suffixes := []string{"", "k", "M", "B", "T"}
	for value >= 999.5 && len(suffixes) > 1 {
		value /= 1000
		suffixes = suffixes[1:]
	}
	shift := math.Pow(10, max(2-math.Floor(math.Log10(value)), 0))
	return strconv.FormatFloat(math.Round(value*shift)/shift, 'f', -1, 64) + suffixes[0]
}
