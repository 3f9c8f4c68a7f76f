package web

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func startWithTwoTeams(t *testing.T) testServer {
	s := newTestServer(t)
	s.putRules(
		rule.Rule{ID: "own-rule", Namespace: "own", Scope: rule.ScopeTenant, Limit: 1, Window: "1d"},
		rule.Rule{ID: "foreign-rule", Namespace: "foreign", Scope: rule.ScopeTenant, Limit: 1, Window: "1d"},
	)
	return s
}

func TestRoutes_NamespacedSessionSeesOnlyOwnData(t *testing.T) {
	s := startWithTwoTeams(t)
	worker := s.startWorker()
	s.waitForRollout(worker)
	for _, namespace := range []string{"foreign", "own"} {
		s.sendChecks(worker, 2, limiter.Request{Namespace: namespace, Tenant: namespace + "-customer"})
	}
	c := s.newClient()
	c.expect(http.StatusSeeOther, "POST /console/sign-in", "token="+s.IssueToken(t, "lead", model.RoleAdmin, "own").Secret)
	testenv.WaitUntil(t, "the checks are reported", func() bool { return strings.Contains(c.send("GET /console/decisions", "").body, "own-customer") })
	testenv.RequireNoError(t, chi.Walk(newConsole(s.Service).router, func(method, path string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if isOutsideSession(path) || method == http.MethodPost && slices.Contains(namespacedPatterns, path) {
			return nil
		}
		route := method + " " + strings.NewReplacer("{id}", "own-rule", "/rollback", "/rollback?to=0", "/explain", "/explain?tenant=x", "/subject", "/subject?tenant=own-customer").Replace(path)
		expectedStatus := http.StatusForbidden
		if path == basePath {
			expectedStatus = http.StatusSeeOther
		} else if slices.Contains(namespacedPatterns, path) {
			expectedStatus = http.StatusOK
		}
		if body := c.expect(expectedStatus, route, "").body; strings.Contains(body, "foreign") {
			t.Errorf("%s: body = %s, expected nothing from the other namespace", route, body)
		}
		return nil
	}))
	c.expect(http.StatusNotFound, "GET /console/rules/foreign-rule", "")

	for _, page := range []string{"/console/rules", "/console/workers"} {
		_, message, err := c.openFeed(page).Read(t.Context())
		if text := string(message); err != nil || strings.Contains(text, "foreign") || !strings.Contains(text, "own-rule") && !strings.Contains(text, "restricted to namespaces") {
			t.Errorf("feed of %s = %s (%v), expected only the session's namespace", page, text, err)
		}
	}
}

func TestSwitchNamespace_RestrictsListsAndRollback(t *testing.T) {
	s := startWithTwoTeams(t)
	c := s.signInAs(model.RoleEditor)
	c.expect(http.StatusOK, "GET /console/rules", "", "own-rule", "foreign-rule", "namespace-switcher")
	c.expect(http.StatusSeeOther, "POST /console/namespace", "namespace=own")
	if body := c.expect(http.StatusOK, "GET /console/rules", "", "own-rule").body; strings.Contains(body, "foreign-rule") {
		t.Errorf("body = %s, expected no foreign-rule", body)
	}
	const rollBackOwn = "POST /console/rollback?to=0&version=1&namespace=own"
	c.expect(http.StatusSeeOther, "POST /console/namespace", "namespace=") // as from a second tab
	c.expect(http.StatusPreconditionFailed, rollBackOwn, "", "switched in another tab")
	c.expect(http.StatusSeeOther, "POST /console/namespace", "namespace=own")
	c.expect(http.StatusSeeOther, rollBackOwn, "")
	if own, foreign := s.getRule("own-rule"), s.getRule("foreign-rule"); own.ID != "" || foreign.ID == "" {
		t.Errorf("remaining rules = %q and %q, expected only foreign-rule", own.ID, foreign.ID)
	}
}
