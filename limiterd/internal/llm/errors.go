package llm

import (
	"cmp"
	"encoding/json/v2"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd/internal/jsonbody"
	"github.com/weir-limiter/weir/rule"
)

// maxRetryWait is the longest wait for which a client should retry by itself. Beyond it, OpenAI's client ignores
// Retry-After and retries within a second, and Anthropic's sleeps for up to 24 days.
const maxRetryWait = time.Minute

// Provider is a format of errors.
type Provider uint8

const (
	openAI Provider = iota
	anthropic
)

// FindProvider also recognizes the calls of Anthropic's clients that are not metered.
func FindProvider(api API, header http.Header) Provider {
	if api == messagesAPI || api == 0 && header.Get("Anthropic-Version") != "" {
		return anthropic
	}
	return openAI
}

// errorDetail is the field error of both providers. Anthropic's has only Type and Message.
type errorDetail struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    *string `json:"code"`
}

func (p Provider) encodeError(detail errorDetail) []byte {
	var body any = map[string]any{"error": detail}
	if p == anthropic {
		body = map[string]any{"type": "error", "error": map[string]string{"type": detail.Type, "message": detail.Message}, "request_id": nil}
	}
	encoded, _ := json.Marshal(body, json.Deterministic(true)) // every string is valid UTF-8
	return encoded
}

// EncodeBodyError returns the body of the response to a rejected request body.
func (p Provider) EncodeBodyError(err *jsonbody.Error) []byte {
	detail := errorDetail{Message: err.Error(), Type: "invalid_request_error"}
	if err.Field != "body" {
		detail.Param = &err.Field
	}
	if err.Status >= http.StatusInternalServerError {
		detail.Type = [...]string{openAI: "server_error", anthropic: "api_error"}[p]
	}
	return p.encodeError(detail)
}

// PrepareRejection sets the provider's headers, and gives d the provider's error unless it has a custom body.
func (p Provider) PrepareRejection(d *limiter.Decision, header http.Header, style wire.HeaderStyle) {
	names := setRetryHeaders(d, header)
	if style != wire.NoHeaders {
		names = append(names, p.setLimitHeaders(d, header)...)
	}
	if header.Get("Access-Control-Allow-Origin") != "" {
		header.Add("Access-Control-Expose-Headers", strings.Join(names, ", "))
	}
	response := *cmp.Or(d.Response, new(rule.Response))
	if response.Body == "" {
		detail := errorDetail{Message: describeRejection(d), Type: "rate_limit_error"}
		if p == openAI {
			detail.Type = classifyLimit(d)
			detail.Code = new("rate_limit_exceeded")
		}
		response.Body = string(p.encodeError(detail))
	}
	d.Response = &response
}

func setRetryHeaders(d *limiter.Decision, header http.Header) (names []string) {
	header.Set("X-Should-Retry", strconv.FormatBool(d.RetryAfter > 0 && d.RetryAfter <= maxRetryWait))
	if d.RetryAfter > 0 {
		// One more millisecond rounds up, and one covers a timer of Node.js, which may fire that much early.
		header.Set("Retry-After-Ms", strconv.FormatInt(d.RetryAfter.Milliseconds()+2, 10))
	}
	return []string{"X-Should-Retry", "Retry-After-Ms"}
}

func (p Provider) setLimitHeaders(d *limiter.Decision, header http.Header) (names []string) {
	kind := classifyLimit(d)
	pattern := "x-ratelimit-%s-" + kind
	reset := (d.Reset + time.Millisecond - 1).Truncate(time.Millisecond).String()
	if p == anthropic {
		if d.Unit == "input_tokens" || d.Unit == "output_tokens" {
			kind = strings.ReplaceAll(d.Unit, "_", "-")
		}
		pattern = "anthropic-ratelimit-" + kind + "-%s"
		reset = time.Now().Add(d.Reset + time.Second - 1).UTC().Format(time.RFC3339)
	}
	for _, field := range [][2]string{{"limit", strconv.FormatInt(d.Limit, 10)}, {"remaining", strconv.FormatInt(d.Remaining, 10)}, {"reset", reset}} {
		name := fmt.Sprintf(pattern, field[0])
		header.Set(name, field[1])
		names = append(names, name)
	}
	return names
}

// classifyLimit returns one of the two kinds of limit that providers have.
func classifyLimit(d *limiter.Decision) string {
	if d.Unit != "" {
		return "tokens"
	}
	return "requests"
}

func describeRejection(d *limiter.Decision) string {
	message := fmt.Sprintf("Rate limit reached: rule %s rejected the request (reason: %s).", d.Rule, d.Reason)
	if d.RetryAfter == 0 {
		return message + " Retrying will not help."
	}
	return fmt.Sprintf("%s Try again in %v.", message, time.Duration(d.RetryAfterSeconds())*time.Second)
}
