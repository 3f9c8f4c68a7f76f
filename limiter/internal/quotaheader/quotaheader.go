// Package quotaheader parses the rate-limit headers of any server's response.
package quotaheader

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// A reset above minUnixSeconds (the year 2001, or a delay of 31 years) is a Unix time,
	// and above 1,000 times that it is one in milliseconds.
	minUnixSeconds      = 1e9
	minUnixMilliseconds = 1e12
	// maxNumber keeps a parsed number exact in a float64, and in range for an int64.
	maxNumber = 1e15
)

// Quota is the state of a limit. Limit and Reset are zero if the response omits them.
type Quota struct {
	Limit, Remaining int64
	Reset            time.Duration
}

// families has the header styles with one number per header, as keys of an [http.Header].
var families = [...]struct{ limit, remaining, reset string }{
	{"Ratelimit-Limit", "Ratelimit-Remaining", "Ratelimit-Reset"},
	{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
}

// Parse reads RateLimit-*, X-RateLimit-* or the IETF drafts' RateLimit field.
// It calls now only for a reset that is a Unix time.
func Parse(h http.Header, now func() time.Time) (quota Quota, exists bool) {
	for _, names := range families {
		values := h[names.remaining]
		if len(values) == 0 {
			continue
		}
		if remaining, ok := parseNumber(values[0]); ok {
			limit, _ := parseNumber(h.Get(names.limit))
			return Quota{int64(limit), int64(remaining), parseReset(h.Get(names.reset), now)}, true
		}
	}
	if states := h["Ratelimit"]; len(states) > 0 {
		return parseStructured(states, h["Ratelimit-Policy"], now)
	}
	return Quota{}, false
}

// parseStructured returns the policy with the least remaining.
func parseStructured(stateLines, policyLines []string, now func() time.Time) (tightest Quota, exists bool) {
	policies := parseItems(policyLines)
	for name, state := range parseItems(stateLines) {
		remaining, ok := parseNumber(cmp.Or(state["r"], state["a"], state["remaining"]))
		if !ok || exists && int64(remaining) >= tightest.Remaining {
			continue
		}
		limit, _ := parseNumber(cmp.Or(policies[name]["q"], state["limit"]))
		reset := parseReset(cmp.Or(state["t"], state["w"], state["reset"]), now)
		tightest = Quota{int64(limit), int64(remaining), reset}
		exists = true
	}
	return tightest, exists
}

// parseItems returns the parameters of `"a";r=1;t=2, "b";r=3` by item name. Draft 7's `limit=5, remaining=4` has the name "".
func parseItems(lines []string) map[string]map[string]string {
	items := map[string]map[string]string{}
	for item := range strings.SplitSeq(strings.Join(lines, ","), ",") {
		var name string
		for part := range strings.SplitSeq(item, ";") {
			key, value, isParameter := strings.Cut(strings.TrimSpace(part), "=")
			if !isParameter {
				name = key
				continue
			}
			if items[name] == nil {
				items[name] = map[string]string{}
			}
			items[name][key] = value
		}
	}
	return items
}

// parseReset accepts seconds from now or, as some services send, a Unix time in seconds or milliseconds.
func parseReset(text string, now func() time.Time) time.Duration {
	number, _ := parseNumber(text)
	switch {
	case number > minUnixMilliseconds:
		return max(time.UnixMilli(int64(number)).Sub(now()), 0)
	case number > minUnixSeconds:
		return max(time.Unix(int64(number), 0).Sub(now()), 0)
	}
	return time.Duration(number * float64(time.Second))
}

// ParseRetryAfter accepts seconds or an HTTP date. It returns zero if the header is absent or malformed.
func ParseRetryAfter(h http.Header, now time.Time) time.Duration {
	text := h.Get("Retry-After")
	if date, err := http.ParseTime(text); err == nil {
		if serverTime, err := http.ParseTime(h.Get("Date")); err == nil {
			now = serverTime // cancels clock skew
		}
		return max(date.Sub(now), 0)
	}
	seconds, _ := parseNumber(text)
	return time.Duration(min(seconds, minUnixSeconds) * float64(time.Second))
}

// parseNumber parses the first number of a list, because Envoy sends "100, 100;w=60".
func parseNumber(text string) (float64, bool) {
	text, _, _ = strings.Cut(text, ",")
	text, _, _ = strings.Cut(text, ";")
	if number, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && number >= 0 {
		return min(number, maxNumber), true
	}
	return 0, false
}
