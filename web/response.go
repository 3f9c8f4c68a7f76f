package web

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/web/internal/ui"
)

var responseHeaderList = listSpec{name: "response.headers", label: "Headers", layout: "pair",
	left:  ui.Input{Label: "Header name", Placeholder: "Link", Attrs: monospaceAttrs},
	right: ui.Input{Label: "Header value", Placeholder: "<https://example.com/upgrade>"}}

// exampleRetryAfter is the wait in the preview, unless the rule's window is shorter.
const exampleRetryAfter = 30 * time.Second

// formatExampleResponse returns a rejection by r as HTTP text, or "" if r has no custom response.
func formatExampleResponse(r rule.Rule) string {
	if r.Response == nil {
		return ""
	}
	decision := limiter.Decision{Rule: r.ID, Scope: r.Scope, Limit: r.Limit, Response: r.Response, Reason: limiter.NeverFits}
	if r.Limit > 0 {
		decision.Reason = limiter.OverLimit
		if r.Algorithm == rule.Concurrency {
			decision.Reason = limiter.NoSlot
		}
		decision.RetryAfter = min(exampleRetryAfter, r.Window.Length())
		decision.Reset = decision.RetryAfter
	}
	response := wire.RenderResponse(&decision)
	headers := http.Header{}
	wire.NoHeaders.Set(&decision, headers) // only Retry-After: the rest depends on the worker's --headers
	wire.SetResponseHeaders(headers, &response, "")
	var text strings.Builder
	fmt.Fprintf(&text, "HTTP/1.1 %d %s\n", response.Status, http.StatusText(response.Status))
	_ = headers.Write(&text) // a strings.Builder cannot fail
	return strings.ReplaceAll(text.String(), "\r\n", "\n") + "\n" + response.Body
}
