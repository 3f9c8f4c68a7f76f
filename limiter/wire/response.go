package wire

import (
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

// RenderResponse returns the rejection that an end client gets for d, whose Response must be set.
func RenderResponse(d *limiter.Decision) rule.Response {
	response := d.Response.Render(rule.ResponseValues{
		RetryAfterSeconds: d.RetryAfterSeconds(), ResetSeconds: d.ResetSeconds(), Limit: d.Limit, Remaining: d.Remaining,
		Rule: d.Rule, Reason: string(d.Reason), Scope: d.Scope,
	})
	if response.Body == "" {
		standard := *d
		standard.Response = nil
		response.Body = string(AppendDecision(nil, &standard))
	}
	return response
}

// SetResponseHeaders sets the content type and the headers of a rendered response. If origin, the request's
// Origin header, is not empty, scripts may read them.
func SetResponseHeaders(target HeaderWriter, response *rule.Response, origin string) {
	target.Set("Content-Type", response.ContentType)
	for name, value := range response.Headers {
		target.Add(name, value)
	}
	if origin != "" && len(response.Headers) > 0 {
		target.Add("Access-Control-Expose-Headers", strings.Join(slices.Sorted(maps.Keys(response.Headers)), ", "))
	}
}
