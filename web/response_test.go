package web

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestPreviewPanel_ShowsResponseAsText(t *testing.T) {
	example := formatExampleResponse(rule.Rule{ID: "monthly", Scope: rule.ScopeTenant, Limit: 1000, Window: rule.Month, Response: &rule.Response{
		Status: 402, Headers: map[string]string{"Link": "</plans>"}, ContentType: "text/html", Body: "<b>{{limit}} in {{retry_after}} s</b>",
	}})
	const expected = "HTTP/1.1 402 Payment Required\nContent-Type: text/html\nLink: </plans>\nRetry-After: 30\n\n<b>1000 in 30 s</b>"
	if example != expected {
		t.Errorf("example = %q, expected %q", example, expected)
	}
	var html strings.Builder
	if err := previewPanel(preview{response: example}).Render(t.Context(), &html); err != nil || !strings.Contains(html.String(), "&lt;b&gt;1000") {
		t.Errorf("panel = %q, %v, expected the escaped body", html.String(), err)
	}
}
