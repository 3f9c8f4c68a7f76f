package web

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

// getMinRole returns the minimum role for a route. It is written independently of registerRoutes.
func getMinRole(method, path string) model.Role {
	contains := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(path, part) })
	}
	switch {
	case contains("/users", "/tokens", "/audit"), method == http.MethodPost && contains("/alerts"):
		return model.RoleAdmin
	case path == "/console/rules", contains("/search", "/preview", "/decisions", "/explain", "/find", "/account"):
		return model.RoleViewer
	case contains("/edit", "/new-rule", "/rollback"), method == http.MethodPost && path != namespacePath:
		return model.RoleEditor
	}
	return model.RoleViewer
}

// isOutsideSession reports whether the route at path is not a page of an open session.
func isOutsideSession(path string) bool {
	return slices.Contains([]string{"/", "/static/{name}", "/sign-in", "/sign-out", "/live"}, strings.TrimPrefix(path, basePath))
}

func TestRoutes_EnforceMinimumRole(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	s.startWorker()
	clients := map[model.Role]testClient{model.RoleViewer: s.signInAs(model.RoleViewer), model.RoleEditor: s.signInAs(model.RoleEditor), model.RoleAdmin: s.signInAs(model.RoleAdmin)}
	err := chi.Walk(newConsole(s.Service).router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if isOutsideSession(path) {
			return nil
		}
		route := method + " " + strings.NewReplacer("{id}", searchRule.ID, "/rollback", "/rollback?to=1").Replace(path)
		if actual := s.newClient().send(route, ""); !strings.HasPrefix(actual.header.Get("Location"), "/console/sign-in") {
			t.Errorf("%s without a session: status = %d, expected a redirect to the sign-in page", route, actual.status)
		}
		for role, c := range clients {
			isAllowed := auth.Principal{Role: role}.HasRole(getMinRole(method, path))
			actual := c.send(route, "").status
			tokenHasNoPassword := route == "POST /console/account"
			if isAllowed == (actual == http.StatusForbidden) && !tokenHasNoPassword || actual >= 500 || isAllowed && method == http.MethodGet && actual != http.StatusOK {
				t.Errorf("%s as %s: status = %d, expected access allowed = %t", route, role, actual, isAllowed)
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	s.newClient().expect(http.StatusForbidden, "POST /console/sign-in", "token="+servertest.WorkerToken)
}
