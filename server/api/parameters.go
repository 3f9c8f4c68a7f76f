package api

import (
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
)

// Paging selects a page of a list that is sorted newest first.
type Paging struct {
	Before int64 `query:"before" minimum:"0" doc:"Only the entries below this number. Pass the last of a page to get the next page."`
	Limit  int   `query:"limit" minimum:"1" maximum:"1000" default:"50"`
}

// parseTimeRange parses the query parameters from and to. An empty one gives the zero time.
func parseTimeRange(fromText, toText string) (from, to time.Time, err error) {
	from, err = parseTime("from", fromText)
	if err != nil {
		return from, to, err
	}
	to, err = parseTime("to", toText)
	return from, to, err
}

func parseTime(field, text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	text = strings.ReplaceAll(text, " ", "+") // the unescaped + of a UTC offset decodes as a space
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, rule.FieldErrorf(field, "give a date such as 2031-01-31, or a time such as 2031-01-31T18:00:00Z")
}
