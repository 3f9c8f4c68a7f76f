package api_test

import (
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

const (
	anyone        = "none unknown session viewer editor admin worker provisioner"
	tenantReaders = "viewer editor admin provisioner"
	provisioners  = "editor admin provisioner"
	viewers       = "viewer editor admin"
	editors       = "editor admin"
	admins        = "admin"
)

var allowedCallers = map[string]string{
	"GET /healthz": anyone, "GET /readyz": anyone, "GET /metrics": anyone,

	"GET /rules": viewers, "GET /rules/{id}": viewers, "GET /rules/{id}/overrides": viewers, "GET /revisions": viewers,
	"GET /revisions/{n}": viewers, "GET /revisions/{n}/rollout": viewers, "GET /workers": viewers, "GET /stats": viewers,
	"GET /refusals": viewers, "GET /rules/{id}/demand": viewers,
	"GET /decisions/stream": viewers, "POST /explain": viewers, "GET /alerts": viewers,
	"GET /alerts/settings": viewers, "GET /me": viewers, "GET /openapi.json": viewers, "GET /rules/{id}/trial": viewers,

	"PUT /rules": editors, "PATCH /rules": editors, "PUT /rules/{id}": editors, "DELETE /rules/{id}": editors,
	"POST /rules/{id}/overrides": editors, "DELETE /rules/{id}/overrides/{override}": editors,
	"GET /bans": viewers, "DELETE /bans/{id}": editors,
	"POST /revisions/{n}/rollback": editors, "POST /counters/reset": editors, "POST /rules/{id}/restore": editors,
	"PATCH /rules/{id}/overrides/{override}": editors, "PUT /rules/{id}/trial": editors, "DELETE /rules/{id}/trial": editors,
	"POST /rules/{id}/trial/enforce": editors,

	"GET /users": admins, "POST /users": admins, "PATCH /users/{name}": admins, "DELETE /users/{name}": admins,
	"GET /tokens": admins, "POST /tokens": admins, "DELETE /tokens/{id}": admins, "GET /audit": admins,
	"PATCH /alerts/settings": admins, "POST /alerts/test": admins,

	"GET /tenants": tenantReaders, "GET /tenants/{id}": tenantReaders, "GET /keys": tenantReaders, "GET /usage": tenantReaders,
	"GET /tenants/{id}/quotas": tenantReaders, "GET /quotas": tenantReaders,
	"PUT /tenants/{id}": provisioners, "DELETE /tenants/{id}": provisioners, "PATCH /tenants": provisioners,
	"POST /keys": provisioners, "DELETE /keys/{id}": provisioners, "PATCH /keys": provisioners, "POST /directory/import": provisioners,

	"GET /workers/connect": "worker admin",
}

// namespacedRoutePattern matches the routes on which a namespaced token has its role. It gets 403 from all others.
var namespacedRoutePattern = regexp.MustCompile(`^\w+ /(rules|revisions|tokens|stats|explain|counters/reset|decisions/stream|usage|refusals|bans|me|openapi\.json)(/|$)`)

func TestAuthorize_EveryRouteAndCaller(t *testing.T) {
	s := servertest.Start(t)
	var routes []string
	testenv.RequireNoError(t, chi.Walk(s.Handler.(chi.Routes), func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		routes = append(routes, method+" "+path)
		return nil
	}))
	slices.Sort(routes)
	if expected := slices.Sorted(maps.Keys(allowedCallers)); !slices.Equal(routes, expected) {
		t.Fatalf("routes = %q, expected %q", routes, expected)
	}
	session, err := s.Auth.SignIn(t.Context(), auth.SignInAttempt{Secret: servertest.AdminToken})
	testenv.RequireNoError(t, err)
	tokensByCaller := map[string]string{"none": "", "unknown": "weir_unknown", "session": session.Secret}
	for _, role := range model.TokenRoles {
		tokensByCaller[string(role)] = s.IssueToken(t, string(role), role).Secret
	}
	for _, role := range []model.Role{model.RoleViewer, model.RoleEditor, model.RoleAdmin} {
		caller := "namespaced " + string(role)
		tokensByCaller[caller] = s.IssueToken(t, caller, role, "search").Secret
	}
	pathParameter := regexp.MustCompile(`{\w+}`)
	for route, callers := range allowedCallers {
		for caller, token := range tokensByCaller {
			response, err := s.NewClient(t, token).Do(pathParameter.ReplaceAllString(route, "1"), "{}")
			testenv.RequireNoError(t, err)
			role, isNamespaced := strings.CutPrefix(caller, "namespaced ")
			denialStatus := http.StatusUnauthorized
			if slices.Contains(model.TokenRoles, model.Role(role)) {
				denialStatus = http.StatusForbidden
			}
			isAllowed := slices.Contains(strings.Fields(callers), role) && (!isNamespaced || callers == anyone || namespacedRoutePattern.MatchString(route))
			if isAllowed && (response.Status == http.StatusUnauthorized || response.Status == http.StatusForbidden) {
				t.Errorf("%s as %s: status = %d, expected access", route, caller, response.Status)
			} else if !isAllowed && response.Status != denialStatus {
				t.Errorf("%s as %s: status = %d, expected %d", route, caller, response.Status, denialStatus)
			}
		}
	}
}

func TestAuthorize_ViewerMayDryRun(t *testing.T) {
	s := servertest.Start(t)
	client := s.NewClient(t, s.IssueToken(t, "ci", model.RoleViewer).Secret)
	client.Expect(200, "PUT /rules?dry_run=true", formatRuleList("a")).ExpectContains("created")
	client.Expect(403, "PUT /rules?dry_run=false", formatRuleList("a")).ExpectContains("editor")
	client.Expect(403, "PUT /rules/a?dry_run=true", formatRule(1))
	client.Expect(200, "PUT /rules/a/trial?dry_run=true", formatRule(1)).ExpectContains("created")
	client.Expect(200, "GET /rules", "").ExpectContains(`"revision":0`)
}

func TestWebsocket_LimitIsPerCredential(t *testing.T) {
	s := servertest.Start(t)
	busyToken := s.IssueToken(t, "busy", model.RoleViewer).Secret
	dial := func(token string) (*websocket.Conn, int) {
		socket, response, err := websocket.Dial(t.Context(), s.URL+"/decisions/stream", &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + token}}})
		if response == nil {
			t.Fatal(err)
		}
		if err == nil {
			t.Cleanup(func() { _ = socket.CloseNow() })
		}
		return socket, response.StatusCode
	}
	canConnect := func(token string) bool {
		_, status := dial(token)
		return status == http.StatusSwitchingProtocols
	}
	first, _ := dial(busyToken)
	for i := range 99 {
		if !canConnect(busyToken) {
			t.Fatalf("websocket %d was rejected, expected 100 to be accepted", i+2)
		}
	}
	s.NewClient(t, busyToken).Expect(503, "GET /decisions/stream", "").ExpectContains("100 websockets")
	if !canConnect(s.IssueToken(t, "other", model.RoleViewer).Secret) {
		t.Error("another token was rejected, expected it to have its own limit")
	}
	_ = first.CloseNow()
	testenv.WaitUntil(t, "the closed websocket is no longer counted", func() bool { return canConnect(busyToken) })
}

func TestAdmitRequest_QueuesOnlyLargeBodies(t *testing.T) {
	s := servertest.Start(t)
	send := func(request *http.Request) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+servertest.AdminToken)
		s.Handler.ServeHTTP(response, request)
		return response
	}
	var uploads sync.WaitGroup
	var unfinished []io.Closer
	for range 2 {
		body, upload := io.Pipe()
		uploads.Go(func() { send(httptest.NewRequest(http.MethodPatch, "/rules", body)) })
		_, _ = io.WriteString(upload, "{") // returns once the server reads
		unfinished = append(unfinished, upload)
	}
	admin := s.NewClient(t, servertest.AdminToken)
	large := `{"rules":[]}` + strings.Repeat(" ", 1<<20)
	admin.Expect(201, "PUT /rules/small", `{"scope":"ip","limit":1,"window":"1s"}`)

	shortCtx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	response := send(httptest.NewRequestWithContext(shortCtx, http.MethodPatch, "/rules", strings.NewReader(large)))
	if !strings.Contains(response.Body.String(), "other large writes") {
		t.Errorf("the third large body got %d %s, expected it to time out in the queue", response.Code, response.Body)
	}
	for _, upload := range unfinished {
		_ = upload.Close()
	}
	uploads.Wait()
	admin.Expect(200, "PATCH /rules", large)
}
