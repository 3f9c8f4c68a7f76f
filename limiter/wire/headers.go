package wire

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/quotaheader"
)

// HeaderStyle is a set of header families that describe a decision. The zero value is [RateLimitHeaders].
// A rejection that can be retried has Retry-After in every style.
type HeaderStyle uint8

// The styles. They may be combined with |, except the two IETF styles, which use the same names.
const (
	// RateLimitHeaders are RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset.
	RateLimitHeaders HeaderStyle = 1 << iota
	// XRateLimitHeaders are the same three with X- in front. Reset is in seconds from now.
	XRateLimitHeaders
	// IETFHeaders are the structured fields RateLimit and RateLimit-Policy of drafts 8 to 11.
	IETFHeaders
	// IETF12Headers are those of draft 12, which renamed the parameters r and t to a and w.
	IETF12Headers
	// NoHeaders keeps the limits private.
	NoHeaders
)

var styleNames = map[string]HeaderStyle{
	"ratelimit": RateLimitHeaders, "x-ratelimit": XRateLimitHeaders, "ietf": IETFHeaders, "ietf-12": IETF12Headers, "none": NoHeaders,
}

// UnmarshalText parses a comma-separated list of style names.
func (s *HeaderStyle) UnmarshalText(text []byte) error {
	var styles HeaderStyle
	for name := range strings.SplitSeq(string(text), ",") {
		style, known := styleNames[strings.ToLower(strings.TrimSpace(name))]
		if !known {
			return fmt.Errorf("%q is not a header style: use ratelimit, x-ratelimit, ietf, ietf-12 or none", name)
		}
		styles |= style
	}
	if styles&IETFHeaders != 0 && styles&IETF12Headers != 0 || styles&NoHeaders != 0 && styles != NoHeaders {
		return fmt.Errorf("the header styles %q contradict each other: choose one", text)
	}
	*s = styles
	return nil
}

// Set sets the headers that describe d, with two allocations for all of them.
func (s HeaderStyle) Set(d *limiter.Decision, response http.Header) {
	var list headerList
	buffer := make([]byte, 0, 128) // stays on the stack, and holds the values of any one style
	text := string(list.appendValues(buffer, d, s))
	values := make([]string, list.count)
	for i, entry := range list.entries[:list.count] {
		values[i] = text[entry.start:entry.end]
		response[headerKeys[entry.id]] = values[i : i+1 : i+1]
	}
}

// Merge is [HeaderStyle.Set] for a response that may have another limiter's headers, in any style.
// It leaves one set: that of the limit with less remaining, or with the later reset if they are equal.
func (s HeaderStyle) Merge(d *limiter.Decision, response http.Header) {
	if d.Rule == "" || s == NoHeaders {
		return
	}
	if other, exists := quotaheader.Parse(response, time.Now); exists {
		if other.Remaining < d.Remaining || other.Remaining == d.Remaining && other.Reset > d.Reset {
			return
		}
		for _, key := range headerKeys[retryAfterHeader+1:] {
			delete(response, key)
		}
	}
	s.Set(d, response)
}

// headerID is an index in headerNames and headerKeys.
type headerID uint8

// Those after retryAfterHeader describe a quota.
const (
	retryAfterHeader headerID = iota
	limitHeader
	remainingHeader
	resetHeader
	xLimitHeader
	xRemainingHeader
	xResetHeader
	stateHeader
	policyHeader
	headerCount
)

var headerNames = [headerCount]string{
	retryAfterHeader: "Retry-After",
	limitHeader:      "RateLimit-Limit",
	remainingHeader:  "RateLimit-Remaining",
	resetHeader:      "RateLimit-Reset",
	xLimitHeader:     "X-RateLimit-Limit",
	xRemainingHeader: "X-RateLimit-Remaining",
	xResetHeader:     "X-RateLimit-Reset",
	stateHeader:      "RateLimit",
	policyHeader:     "RateLimit-Policy",
}

// headerKeys has headerNames as the keys of an [http.Header].
var headerKeys = func() (keys [headerCount]string) {
	for id, name := range headerNames {
		keys[id] = http.CanonicalHeaderKey(name)
	}
	return keys
}()

// Header is one response header.
type Header struct {
	Name  string
	Value []byte
}

// Headers builds headers in reusable buffers. The zero value is ready.
type Headers struct {
	headers []Header
	text    []byte
}

// Build returns the headers that describe d. They are valid until the next call.
func (h *Headers) Build(d *limiter.Decision, style HeaderStyle) []Header {
	var list headerList
	h.text = list.appendValues(h.text[:0], d, style)
	h.headers = slices.Grow(h.headers[:0], list.count)
	for _, entry := range list.entries[:list.count] {
		h.headers = append(h.headers, Header{headerNames[entry.id], h.text[entry.start:entry.end]})
	}
	return h.headers
}

// headerList locates the values of some headers in one text. It has no pointers, so that text can stay on the stack.
type headerList struct {
	entries [headerCount]headerEntry
	count   int
}

type headerEntry struct {
	id         headerID
	start, end int32
}

// appendValues adds the headers that describe d to l, and their values to text.
func (l *headerList) appendValues(text []byte, d *limiter.Decision, style HeaderStyle) []byte {
	if d.RetryAfter > 0 {
		text = l.addNumber(text, retryAfterHeader, d.RetryAfterSeconds())
	}
	if d.Rule == "" {
		return text
	}
	if style == 0 || style&RateLimitHeaders != 0 {
		text = l.addNumber(text, limitHeader, d.Limit)
		text = l.addNumber(text, remainingHeader, d.Remaining)
		text = l.addNumber(text, resetHeader, d.ResetSeconds())
	}
	if style&XRateLimitHeaders != 0 {
		text = l.addNumber(text, xLimitHeader, d.Limit)
		text = l.addNumber(text, xRemainingHeader, d.Remaining)
		text = l.addNumber(text, xResetHeader, d.ResetSeconds())
	}
	if style&IETF12Headers != 0 {
		text = l.addStructured(text, d, ";a=", ";w=")
	} else if style&IETFHeaders != 0 {
		text = l.addStructured(text, d, ";r=", ";t=")
	}
	return text
}

// maxStructuredInteger is the largest integer in a structured field (RFC 9651).
const maxStructuredInteger = 999_999_999_999_999

func (l *headerList) addStructured(text []byte, d *limiter.Decision, remainingKey, resetKey string) []byte {
	start := len(text)
	text = appendQuoted(text, `"`, d.Rule)
	text = appendNumber(text, remainingKey, min(d.Remaining, maxStructuredInteger))
	text = appendNumber(text, resetKey, d.ResetSeconds())
	l.add(stateHeader, start, len(text))

	start = len(text)
	text = appendQuoted(text, `"`, d.Rule)
	text = appendPolicy(text, d)
	l.add(policyHeader, start, len(text))
	return text
}

// appendPolicy appends the parameters of RateLimit-Policy.
func appendPolicy(b []byte, d *limiter.Decision) []byte {
	if d.CountsSlots { // the rule's window is a lease timeout, not a period
		b = appendNumber(b, ";q=", d.Limit)
		return append(b, `;qu="concurrent-requests"`...)
	}
	// The parameter w is whole seconds, so any other window is rounded up and the quota scaled with it.
	seconds := int64((d.Window + time.Second - 1) / time.Second)
	quota := float64(d.Limit)
	if d.Window%time.Second != 0 {
		quota = quota * float64(time.Duration(seconds)*time.Second) / float64(d.Window)
	}
	b = appendNumber(b, ";q=", int64(min(quota, maxStructuredInteger)))
	if seconds > 0 {
		b = appendNumber(b, ";w=", seconds)
	}
	return b
}

func (l *headerList) addNumber(text []byte, id headerID, n int64) []byte {
	start := len(text)
	text = strconv.AppendInt(text, n, 10)
	l.add(id, start, len(text))
	return text
}

func (l *headerList) add(id headerID, start, end int) {
	l.entries[l.count] = headerEntry{id, int32(start), int32(end)}
	l.count++
}
