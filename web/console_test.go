package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/weir-limiter/weir/server/model"
)

func TestConsole_RejectsCrossOriginRequests(t *testing.T) {
	admin := newTestServer(t).signInAs(model.RoleAdmin)
	if actual := admin.send("POST /console/welcome", "", "Sec-Fetch-Site", "same-site"); actual.status != http.StatusForbidden {
		t.Errorf("same-site POST: status = %d, expected 403", actual.status)
	}
	options := &websocket.DialOptions{HTTPClient: admin.client, HTTPHeader: http.Header{"Origin": {"https://elsewhere.example"}}}
	if _, response, err := websocket.Dial(t.Context(), admin.URL+"/console/live", options); err == nil || response.StatusCode != http.StatusForbidden {
		t.Errorf("cross-origin feed: error = %v, expected status 403", err)
	}
	if policy := admin.send("GET /console", "").header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("Content-Security-Policy = %q, expected default-src 'none' and no unsafe source", policy)
	}
}
