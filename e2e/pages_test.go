package e2e

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestPages_EscapeMarkup(t *testing.T) {
	const markup = `"'></text></svg></textarea><img id=injected src=x onerror=alert(1)>`
	quoted, _ := json.Marshal(markup)
	s := startStandalone(t)
	s.putRule("marked", fmt.Sprintf(`{"description":%s,"scope":"tenant","limit":1,"window":"1h","except":{"tier":%[1]s}}`, quoted))
	s.putRule("shared", `{"scope":"global","purpose":"capacity","limit":1000,"window":"1s","share":{"by":"tenant"}}`)
	b := s.openAdminBrowser()
	expectEscaped := func(selector, text string) {
		t.Helper()
		b.waitForText(selector, text)
		if mustEvaluate[bool](b, `document.getElementById("injected") !== null`) {
			t.Errorf("markup became an element in %s", selector)
		}
	}

	s.startTraffic(fmt.Sprintf(`{"tenant":%s,"user":%[1]s,"endpoint":"/<img id=injected>","attributes":{"model":%[1]s}}`, quoted),
		fmt.Sprintf(`{"tenant":%s,"tier":%[1]s}`, quoted))
	expectEscaped("#tenants", markup) // Arrives through the feed.
	b.navigateBy("#tenants", markup)
	expectEscaped("h1", markup)
	expectEscaped("#refusals", markup)
	b.navigateBy("#refusals", "Explain")
	expectEscaped("#verdicts", "refused now")
	b.fillField("#override [name=reason]", markup)
	b.navigateBy("#override", "Block")
	expectEscaped("#notice", "<img id=injected")

	b.navigateBy(".nav", "Overview")
	b.waitUntil(`(document.querySelector("#by-scope .plot").focus(), true)`)
	b.waitUntil(`[...document.querySelectorAll("#by-scope .marker[data-label]")].some(e => e.dataset.label.includes("<img id=injected"))`)
	b.waitUntil(`(read(document.activeElement, () => document.querySelector('#by-scope [data-label*="<img"]').dataset.point), true)`)
	expectEscaped("#tip", "<img id=injected")

	for path, selector := range map[string]string{
		"/rules": "#rules", "/rules/marked": "#subjects", "/rules/marked/overrides": "#overrides", "/rules/marked/history": ".diff",
		"/rules/marked/edit": "#preview", "/rules/shared": "#shares", "/decisions": "#tail", "/history": ".diff", "/audit": "#audit",
	} {
		b.openPage("/console" + path)
		expectEscaped(selector, "<img id=injected")
	}
	testenv.WaitUntil(t, "usage is stored", func() bool {
		b.openPage("/console/usage?tenant=" + url.QueryEscape(markup))
		return strings.Contains(b.getText("#usage"), markup)
	})
	expectEscaped("#usage", markup)
}
