package rule

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // calendar rules must work in containers that have no zone files
)

// Window is a length of time such as 100ms, 30s, 1h or 7d, or a calendar period.
type Window string

// The calendar periods, for fixed windows. A week starts on Monday.
const (
	Day   Window = "day"
	Week  Window = "week"
	Month Window = "month"
	// BillingMonth starts on the day of each tenant's billing anchor, or on the last day of a shorter month.
	BillingMonth Window = "billing_month"
)

const day = 24 * time.Hour

// windowUnits is sorted from the largest unit. The first name of each is the canonical one.
var windowUnits = []struct {
	length time.Duration
	names  string
}{
	{7 * day, "w wk week weeks"},
	{day, "d day days"},
	{time.Hour, "h hr hrs hour hours"},
	{time.Minute, "m min mins minute minutes"},
	{time.Second, "s sec secs second seconds"},
	{time.Millisecond, "ms millisecond milliseconds"},
}

var (
	windowTerm  = regexp.MustCompile(`(\d+(?:\.\d+)?)[\s\p{Zs}]*([A-Za-z]+)`)
	windowTerms = regexp.MustCompile(`^(?:` + windowTerm.String() + `[\s\p{Zs}]*)+$`)
)

// ParseWindow parses a window ("60s", "1 minute", "1h30m", "Month") and returns its canonical form, in the largest
// unit up to days that divides it.
func ParseWindow(text string) (Window, error) {
	text = strings.TrimSpace(text)
	switch word := Window(strings.ToLower(text)); word {
	case Day, Week, Month, BillingMonth:
		return word, nil
	case "second", "minute", "hour":
		text = "1" + text
	}
	length, err := parseDuration(text)
	if err != nil {
		return "", err
	}
	return FormatWindow(length), nil
}

func parseDuration(text string) (time.Duration, error) {
	if !windowTerms.MatchString(text) {
		return 0, fmt.Errorf("%q is not a window: give a number and a unit, such as 100ms, 30s, 1m, 1h or 7d, or day, week, month or billing_month", text)
	}
	var milliseconds float64
	for _, term := range windowTerm.FindAllStringSubmatch(text, -1) {
		if term[2] == "M" {
			return 0, fmt.Errorf("%q could be minutes or months: write %sm for minutes, or month with the fixed_window algorithm", text, term[1])
		}
		unit := findUnitLength(strings.ToLower(term[2]))
		if unit == 0 {
			return 0, fmt.Errorf("%q has the unknown unit %q: use ms, s, m, h, d or w, or month with the fixed_window algorithm", text, term[2])
		}
		count, _ := strconv.ParseFloat(term[1], 64) // an overflow gives +Inf, which is rejected below
		milliseconds += count * float64(unit/time.Millisecond)
	}
	if milliseconds < float64(MinWindow/time.Millisecond) || milliseconds > float64(MaxWindow/time.Millisecond) {
		return 0, fmt.Errorf("%q is out of range: a window lasts from %s to %s", text, FormatWindow(MinWindow), FormatWindow(MaxWindow))
	}
	return time.Duration(milliseconds+0.5) * time.Millisecond, nil
}

func findUnitLength(name string) time.Duration {
	for _, unit := range windowUnits {
		if strings.Contains(" "+unit.names+" ", " "+name+" ") {
			return unit.length
		}
	}
	return 0
}

// FormatWindow returns the window of a duration, rounded to milliseconds.
func FormatWindow(length time.Duration) Window {
	length = length.Round(time.Millisecond)
	unit := windowUnits[1]
	for _, unit = range windowUnits[1:] {
		if length%unit.length == 0 {
			break
		}
	}
	name, _, _ := strings.Cut(unit.names, " ")
	return Window(strconv.FormatInt(int64(length/unit.length), 10) + name)
}

// IsCalendar reports whether w follows the calendar, and so varies in length.
func (w Window) IsCalendar() bool { return w == Day || w == Week || w == Month || w == BillingMonth }

// Length returns the duration of a valid window. For a calendar period it is nominal: a month is 30 days.
func (w Window) Length() time.Duration {
	switch w {
	case Day:
		return day
	case Week:
		return 7 * day
	case Month, BillingMonth:
		return 30 * day
	}
	length, _ := parseDuration(string(w))
	return length
}

// Period returns the calendar period of w that contains t, in the location of t.
func (w Window) Period(t time.Time) (start, end time.Time) { return w.FindPeriod(t, 1) }

// FindPeriod is [Window.Period] for a tenant whose billing months start on anchorDay. Other windows ignore it.
func (w Window) FindPeriod(t time.Time, anchorDay int) (start, end time.Time) {
	if w == BillingMonth {
		return findBillingMonth(t, max(anchorDay, 1))
	}
	year, month, date := t.Date()
	months, days := 0, 1
	switch w {
	case Week:
		daysSinceMonday := (int(t.Weekday()) + 6) % 7
		date -= daysSinceMonday
		days = 7
	case Month:
		date = 1
		months, days = 1, 0
	}
	return findStartOfDay(year, month, date, t.Location()), findStartOfDay(year, month+time.Month(months), date+days, t.Location())
}

func findBillingMonth(t time.Time, anchorDay int) (start, end time.Time) {
	year, month, _ := t.Date()
	findStart := func(month time.Month) time.Time {
		lastDay := time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day()
		return findStartOfDay(year, month, min(anchorDay, lastDay), t.Location())
	}
	if t.Before(findStart(month)) {
		month--
	}
	return findStart(month), findStart(month + 1)
}

// findStartOfDay returns the first instant of a date, even if daylight saving time skips or repeats midnight.
func findStartOfDay(year int, month time.Month, date int, zone *time.Location) time.Time {
	noon := time.Date(year, month, date, 12, 0, 0, 0, zone)
	start := time.Date(year, month, date, 0, 0, 0, 0, zone)
	if start.Day() != noon.Day() {
		_, start = start.ZoneBounds()
	} else if before := start.Add(-time.Second); before.Day() == noon.Day() {
		start = before.Add(time.Second - time.Duration(before.Hour()*3600+before.Minute()*60+before.Second()+1)*time.Second)
	}
	return start
}
