package web

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/web/internal/ruleform"
)

// parseFilterValue removes the surrounding whitespace that pasting adds. A value in double quotes is taken exactly.
func parseFilterValue(text string) string {
	text = strings.TrimSpace(text)
	if value, err := strconv.Unquote(text); err == nil && text[0] == '"' {
		return value
	}
	return text
}

// formatFilterValue is the inverse of parseFilterValue.
func formatFilterValue(value string) string {
	if parseFilterValue(value) != value {
		return strconv.Quote(value)
	}
	return value
}

// parseFilterValues applies parseFilterValue to each parameter of form.
func parseFilterValues(form url.Values) url.Values {
	values := url.Values{}
	for name := range form {
		values.Set(name, parseFilterValue(form.Get(name)))
	}
	return values
}

// redactFilter returns the parameters of a filter form without surrounding whitespace and without secrets, so that
// they can be part of a URL.
func (c *console) redactFilter(form url.Values) url.Values {
	fingerprinter := ruleform.Fingerprinter(c.service.Fingerprint)
	values := url.Values{}
	for name := range form {
		value := strings.TrimSpace(form.Get(name))
		switch name {
		case rule.AttrKey:
			value = c.redactKey(parseFilterValue(value))
		case rule.AttrEndpoint:
			value, _, _ = strings.Cut(value, "?") // Rules ignore the query string, which may contain a credential.
		case "attributes":
			value = fingerprinter.RedactMatch(value)
		}
		values.Set(name, value)
	}
	return values
}

// redactKey returns the fingerprint of key, unless key is already redacted.
func (c *console) redactKey(key string) string {
	if ruleform.IsRedactedKey(key) {
		return key
	}
	return c.service.Fingerprint(key)
}

// isFilterRedacted reports whether redactFilter would leave form unchanged.
func (c *console) isFilterRedacted(form url.Values) bool {
	return maps.EqualFunc(form, c.redactFilter(form), slices.Equal)
}

// redirectToFilter redirects a filter form to its GET URL.
func (c *console) redirectToFilter(r request) (view, error) {
	return redirectTo(buildURLWithQuery(r.URL.Path, c.redactFilter(r.Form)), "")
}

// parseDateRange converts the inclusive UTC dates "from" and "through" to the interval [from, to). A blank date
// yields the zero time.
func parseDateRange(form url.Values) (from, to time.Time, err error) {
	if from, err = parseDateField(form, "from"); err != nil {
		return from, to, err
	}
	lastDay, err := parseDateField(form, "through")
	if err != nil || lastDay.IsZero() {
		return from, to, err
	}
	if lastDay.Before(from) {
		return from, to, newFieldError("through", "the end date is before the start date")
	}
	return from, lastDay.AddDate(0, 0, 1), nil
}

func parseDateField(form url.Values, field string) (time.Time, error) {
	if form.Get(field) == "" {
		return time.Time{}, nil
	}
	date, err := time.Parse(time.DateOnly, form.Get(field))
	if err != nil {
		return time.Time{}, newFieldError(field, "expected a date such as "+time.Now().UTC().Format(time.DateOnly))
	}
	return date, nil
}
