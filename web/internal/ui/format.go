// Package ui provides the components and formatters of the console's pages. It does not depend on the service.
package ui

import (
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weir-limiter/weir/web/internal/chart"
)

// State selects the color of a badge, banner or metric. The zero value is neutral.
type State string

// The states.
const (
	Good State = "good"
	Info State = "info"
	Warn State = "warn"
	Bad  State = "bad"
)

// Link is an entry of a tab bar or a segmented control.
type Link struct {
	Label, URL string
	Current    bool
}

// Metric is the headline value of a tile, with a line of explanation.
type Metric struct {
	Value, Note string
	State       State
}

// FormatCount formats n with thousands separators: 12,345.
func FormatCount[N int | int64](n N) string { return humanize.Comma(int64(n)) }

// FormatAmount is [FormatCount] followed by the unit, if there is one.
func FormatAmount(n int64, unit string) string {
	if unit == "" {
		return FormatCount(n)
	}
	return FormatCount(n) + " " + unit
}

// FormatCompact formats n with three significant digits: 12.3k.
func FormatCompact(n int64) string { return chart.FormatCompact(float64(n)) }

// Pluralize formats a count with its noun: 1 rule, 2 rules.
func Pluralize[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return FormatCount(n) + " " + noun
}

// ComputeRatio returns part/total, or 0 if total is 0.
func ComputeRatio[N int64 | float64](part, total N) float64 {
	if total == 0 {
		return 0
	}
	return float64(part) / float64(total)
}

// FormatPercent formats ratio with one decimal. It never rounds to 0% or to 100%.
func FormatPercent(ratio float64) string {
	switch {
	case ratio == 0:
		return "0%"
	case ratio >= 1:
		return "100%"
	case ratio < 0.001:
		return "<0.1%"
	}
	return strconv.FormatFloat(min(100*ratio, 99.9), 'f', 1, 64) + "%"
}

// FormatDuration formats the absolute value of length in the largest suitable unit.
func FormatDuration(length time.Duration) string {
	length = length.Abs()
	switch {
	case length < time.Minute:
		return FormatCount(int64(length.Seconds())) + " s"
	case length < 59*time.Minute+30*time.Second:
		return FormatCount(int64(length.Round(time.Minute).Minutes())) + " min"
	case length < 48*time.Hour:
		return FormatCount(int64(length.Round(time.Hour).Hours())) + " h"
	}
	return FormatCount(int64(length.Round(24*time.Hour).Hours()/24)) + " days"
}

func formatRelativeTime(t time.Time) string {
	until := time.Until(t)
	switch {
	case until > time.Second:
		return "in " + FormatDuration(until)
	case until > -5*time.Second:
		return "just now"
	}
	return FormatDuration(until) + " ago"
}

// FormatTimestamp formats t in UTC. The console uses UTC throughout, so that all users see the same times.
func FormatTimestamp(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }
