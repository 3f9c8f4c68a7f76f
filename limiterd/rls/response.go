package rls

import (
	"bytes"
	"math"
	"time"

	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"google.golang.org/grpc/mem"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/envoy"
)

// response is an encoded RateLimitResponse, in the form that gRPC sends.
type response struct {
	message mem.SliceBuffer
	buffers [1]mem.Buffer
}

const (
	responseCode      = 1<<3 | varint
	responseStatus    = 2<<3 | delimited
	responseHeader    = 3<<3 | delimited
	responseBody      = 5<<3 | delimited
	responseMetadata  = 6<<3 | delimited
	responseQuotaMode = 8<<3 | varint

	statusCode      = 1<<3 | varint
	statusLimit     = 2<<3 | delimited
	statusRemaining = 3<<3 | varint
	statusReset     = 4<<3 | delimited

	limitPerUnit    = 1<<3 | varint
	limitUnit       = 2<<3 | varint
	limitName       = 3<<3 | delimited
	limitMultiplier = 4<<3 | delimited
)

func (c *call) encodeResponse(style wire.HeaderStyle) *response {
	b := appendNumber(c.encoded[:0], responseCode, encodeCode(!c.allowed))
	for i := range c.results {
		b = appendStatus(b, &c.results[i])
	}
	if c.invalidPath != nil {
		b = appendString(b, responseBody, c.invalidPath.Error()) // Envoy's default Content-Type is text/plain
	} else if d := c.selectClientDecision(); d != nil {
		b = c.appendClientReply(b, d, style)
	}
	b = c.appendDynamicMetadata(b)
	if c.request.quotaMode != modeDefault {
		b = appendNumber(b, responseQuotaMode, uint64(c.request.quotaMode))
	}
	c.encoded = b
	r := &response{message: bytes.Clone(b)}
	r.buffers[0] = &r.message
	return r
}

// appendClientReply appends the headers, and for a rejection the body, that Envoy sends to its client.
func (c *call) appendClientReply(b []byte, d *limiter.Decision, style wire.HeaderStyle) []byte {
	for _, header := range c.headers.Build(d, style) {
		b = appendHeader(b, header.Name, viewString(header.Value))
	}
	if c.allowed {
		return b
	}
	if d.Response != nil {
		return appendCustomResponse(b, wire.RenderResponse(d))
	}
	b = appendHeader(b, "Content-Type", wire.ContentType)
	b, start := beginField(b, responseBody)
	return endField(wire.AppendDecision(b, d), start)
}

// appendCustomResponse omits the status, which the protocol leaves to Envoy's configuration.
func appendCustomResponse(b []byte, custom rule.Response) []byte {
	for name, value := range custom.Headers {
		b = appendHeader(b, name, value)
	}
	b = appendHeader(b, "Content-Type", custom.ContentType)
	return appendString(b, responseBody, custom.Body)
}

// selectClientDecision returns the refusal with the longest wait or, for an admitted call, the available limit with
// the least remaining. It returns nil if no limit applies.
func (c *call) selectClientDecision() (selected *limiter.Decision) {
	for i := range c.results {
		r := &c.results[i]
		d := &r.decision
		switch {
		case !c.allowed:
			if r.overLimit && (selected == nil || getWait(d) > getWait(selected)) {
				selected = d
			}
		case d.Rule != "" && !isUnlimited(d) && c.isAvailable(r):
			if selected == nil || d.Remaining < selected.Remaining {
				selected = d
			}
		}
	}
	return selected
}

func getWait(d *limiter.Decision) time.Duration {
	if d.Reason == limiter.NeverFits {
		return math.MaxInt64
	}
	return d.RetryAfter
}

// isUnlimited recognizes the rule that the importer writes for `unlimited: true`.
func isUnlimited(d *limiter.Decision) bool { return d.Limit == rule.MaxLimit }

func encodeCode(overLimit bool) uint64 {
	if overLimit {
		return uint64(rlsv3.RateLimitResponse_OVER_LIMIT)
	}
	return uint64(rlsv3.RateLimitResponse_OK)
}

func appendStatus(b []byte, r *result) []byte {
	d := &r.decision
	b, start := beginField(b, responseStatus)
	b = appendNumber(b, statusCode, encodeCode(r.overLimit))
	if d.Rule == "" {
		return endField(b, start)
	}
	if !r.overLimit {
		b = appendNumber(b, statusRemaining, clampUint32(float64(d.Remaining)))
	}
	if !isUnlimited(d) {
		b = appendLimit(b, d, envoy.GetLimitName(r.rule))
		b = appendWrappedNumber(b, statusReset, uint64(d.ResetSeconds())) // Envoy reads only the seconds
	}
	return endField(b, start)
}

// appendLimit encodes a window as a multiple of the largest unit that divides it. A window that is not a whole number
// of seconds is rounded up, and the limit is scaled with it.
func appendLimit(b []byte, d *limiter.Decision, name string) []byte {
	window := max((d.Window + time.Second - 1).Truncate(time.Second), time.Second)
	perUnit := float64(d.Limit)
	if window != d.Window && d.Window > 0 {
		perUnit = perUnit * float64(window) / float64(d.Window)
	}
	unitIndex := len(envoy.Units) - 1
	for window%envoy.Units[unitIndex].Length != 0 {
		unitIndex--
	}
	b, start := beginField(b, statusLimit)
	b = appendNumber(b, limitPerUnit, clampUint32(perUnit))
	b = appendNumber(b, limitUnit, unitNumbers[unitIndex])
	b = appendString(b, limitName, name)
	if unitCount := window / envoy.Units[unitIndex].Length; unitCount > 1 {
		b = appendWrappedNumber(b, limitMultiplier, uint64(unitCount))
	}
	return endField(b, start)
}

func clampUint32(count float64) uint64 { return uint64(min(max(count, 0), math.MaxUint32)) }

func appendHeader(b []byte, name, value string) []byte {
	b, start := beginField(b, responseHeader)
	b = appendString(b, pairKey, name)
	b = appendString(b, pairValue, value)
	return endField(b, start)
}
