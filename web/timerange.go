package web

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	// pickerLayout is the value format of a datetime-local input with seconds.
	pickerLayout = "2006-01-02T15:04:05"
	// maxFixedRange exceeds the longest retention of refusals.
	maxFixedRange = 366 * model.Day
)

// isFixed reports whether t was given by the "from" and "to" parameters, and so does not move with the clock.
func (t timeRange) isFixed() bool { return !t.to.IsZero() }

// resolveBounds returns the interval that t covers now.
func (t timeRange) resolveBounds() (from, to time.Time) {
	to = cmp.Or(t.to, time.Now())
	return to.Add(-t.length), to
}

// parseTimeParam accepts RFC 3339, and a date or a datetime-local value in UTC. A blank value yields the zero time.
func (r request) parseTimeParam(name string) (time.Time, error) {
	text := strings.ReplaceAll(r.Form.Get(name), " ", "+") // The unescaped + of a UTC offset decodes as a space.
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, pickerLayout, "2006-01-02T15:04", time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, newFieldError(name, "expected a time such as 2031-01-31T18:00:00Z")
}

// selectTimeRange returns the fixed range in "from" and "to". Without them it returns the range that "range" names,
// and without that, the one named defaultName. A missing end is now, and a missing start an hour before the end.
func (r request) selectTimeRange(defaultName string) (timeRange, error) {
	from, fromErr := r.parseTimeParam("from")
	to, toErr := r.parseTimeParam("to")
	if err := cmp.Or(fromErr, toErr); err != nil {
		return timeRange{}, err
	}
	if from.IsZero() && to.IsZero() {
		return findTimeRange(cmp.Or(r.Form.Get("range"), defaultName)), nil
	}
	to = cmp.Or(to, time.Now())
	from = cmp.Or(from, to.Add(-model.Hour))
	if !to.After(from) || to.Sub(from) > maxFixedRange {
		return timeRange{}, newFieldError("to", "the end of the range must be later than its start, by at most a year")
	}
	return timeRange{description: "this range", length: to.Sub(from), to: to, refreshInterval: 30 * feedInterval}, nil
}

// findTimeRange returns the live range for an unknown name.
func findTimeRange(name string) timeRange {
	for _, candidate := range timeRanges {
		if candidate.name == name {
			return candidate
		}
	}
	return timeRanges[0]
}

// listParams returns the URL parameters that select t, in the form that buildURL takes.
func (t timeRange) listParams() []string {
	if !t.isFixed() {
		return []string{"range", t.name, "from", "", "to", ""}
	}
	from, to := t.resolveBounds()
	return []string{"range", "", "from", from.UTC().Format(time.RFC3339), "to", to.UTC().Format(time.RFC3339)}
}

func (t timeRange) buildLinks(r request, options []timeRange) (links []ui.Link) {
	for _, option := range options {
		links = append(links, ui.Link{Label: option.label, URL: r.buildPageURL(append(option.listParams(), "offset", "")...), Current: option == t})
	}
	return links
}

// buildDecisionsURL returns the Decisions page for t, with the filters in params.
func (t timeRange) buildDecisionsURL(params ...string) string {
	return buildURL(decisionsSection.url, append(t.listParams(), params...)...)
}
