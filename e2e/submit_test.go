package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weir-limiter/weir/internal/testenv"
)

// doubleClick clicks twice, with the second click after the server has received the first but before its response.
func (b *browser) doubleClick(selector string) {
	b.t.Helper()
	b.waitUntil(`window.isOldPage = window.confirm = () => true`)
	b.waitUntil(`(button => (setTimeout(() => button.click()), setTimeout(() => button.click(), 150)))(document.querySelector(%s))`, selector)
	b.waitUntil(`!window.isOldPage && document.readyState === "complete"`)
}

func TestSubmit_DoubleClickAndBackOnSlowConnection(t *testing.T) {
	s := startStandalone(t)
	proxy := testenv.StartFaultProxy(t, strings.TrimPrefix(s.url, "http://"))
	proxy.AddLatency(100 * time.Millisecond)
	b := newBrowser(t, "http://"+proxy.Addr)
	b.expectError("WebSocket")
	b.signIn(adminToken)

	b.openPage("/console/new-rule?template=login")
	b.doubleClick("aside .primary")
	b.waitForText("#notice", "Saved as revision 1")
	b.doubleClick("#rule-heading .bad")
	b.waitForText("#notice", "Deleted login")

	b.openPage("/console/tokens")
	b.fillField("#new-token [name=name]", "deploy")
	b.doubleClick("#new-token .primary")
	if response, err := sendRequest(t.Context(), http.MethodGet, s.url+"/rules", b.getText("#secret"), ""); err != nil || response.status != http.StatusOK {
		t.Fatalf("GET /rules with the displayed secret: status = %d, error = %v, expected 200", response.status, err)
	}
	b.navigateBy(`#tokens form:has([data-confirm*="deploy"])`, "Revoke")
	b.navigateBy(".nav", "Rules")
	b.goBack("/tokens")
	b.runActions(chromedp.NavigateBack(), chromedp.Reload())
	b.waitForText("h1", "Access")
	if tokens := s.callAPI(http.MethodGet, "/tokens", ""); strings.Contains(tokens, "deploy") {
		t.Errorf("tokens after Back and Reload = %s, expected the revoked token not to be created again", tokens)
	}
}
