package e2e

import (
	"strings"
	"testing"
)

func TestRules_SearchUpdatesWhileTyping(t *testing.T) {
	s := startStandalone(t, "--demo")
	b := s.openAdminBrowser()
	b.expectError("closed before the connection is established") // Further typing closes a websocket that is still connecting.
	b.navigateBy(".nav", "Rules")
	b.hoverOver("#rules tbody tr")
	b.pressKeys("/\bguessing") // Unlike a keyboard, the driver also inserts the slash.
	b.waitUntil(`location.search === "?q=guessing" && document.querySelectorAll("#rules tbody tr").length === 1`)
	b.hoverOver(".brand")
	b.waitForFeedMessages()
	if rows := b.getText("#rules tbody"); !strings.HasPrefix(rows, "login") || !mustEvaluate[bool](b, `document.activeElement.name === "q"`) {
		t.Errorf("the rows are %q, expected the login rule alone, and the focus still in the search", rows)
	}

	b.fillField("[name=q]", "sk_live_0123456789abcdef\r")
	b.waitForText("#rules", "No rule matches")
	if urls := mustEvaluate[string](b, `location.href + document.body.dataset.feed`); strings.Contains(urls, "sk_") {
		t.Errorf("page and feed URLs = %s, expected no key", urls)
	}
}
