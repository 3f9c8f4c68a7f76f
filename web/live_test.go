package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/weir-limiter/weir/server/model"
)

func TestFeed_RequiresSessionAndLivePage(t *testing.T) {
	s := newTestServer(t)
	if _, _, err := s.newClient().openFeed(basePath).Read(t.Context()); websocket.CloseStatus(err) != statusSignedOut {
		t.Errorf("feed without a session: error = %v, expected close code 4401", err)
	}
	viewer := s.signInAs(model.RoleViewer)
	for page, expected := range map[string]string{"/console/tokens": "no such page", "/console/rules/gone": "no rule", "/console/workers": "0 workers"} {
		if _, message, err := viewer.openFeed(page).Read(t.Context()); err != nil || !strings.Contains(string(message), expected) {
			t.Errorf("feed of %s = %s (error %v), expected it to contain %q", page, message, err, expected)
		}
	}
}

func TestFeed_NeverSendsRenderingOlderThanThePage(t *testing.T) {
	const pageURL = "/console/explain?tenant=acme"
	s := newTestServer(t)
	s.putRules(searchRule)
	s.startWorker()
	editor := s.signInAs(model.RoleEditor)
	expectFirstMessage := func(expected string) {
		t.Helper()
		if _, message, err := editor.openFeed(pageURL).Read(t.Context()); err != nil || !strings.Contains(string(message), expected) {
			t.Errorf("first message = %.2000s (error %v), expected it to contain %q", message, err, expected)
		}
	}
	expectFirstMessage("allowed now")
	editor.loadForm(pageURL, "Block").submit(http.StatusOK, "refused now")
	expectFirstMessage("refused now")
}
