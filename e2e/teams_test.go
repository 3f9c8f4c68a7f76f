package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

// startWithProvider runs `weir up` with single sign-on, and a real OpenID provider that is another site to the browser.
func startWithProvider(t *testing.T) (s *system, provider *testenv.Process, dataDirectory string) {
	testenv.SkipIfShort(t)
	node := testenv.RequireProgram(t, "node")
	if _, err := os.Stat("testdata/oidc/node_modules"); err != nil {
		testenv.SkipUnavailable(t, "oidc-provider is not installed: run make e2e/testdata/oidc/node_modules")
	}
	port := strconv.Itoa(testenv.ReservePort(t))
	issuer := "http://localhost:" + port
	dataDirectory = t.TempDir()
	s = startStandalone(t, "--data", dataDirectory, "--oidc-issuer", issuer, "--oidc-client-id", "weir", "--oidc-client-secret", "secret-of-the-tests",
		"--oidc-role", "search-leads=admin:search", "--oidc-role", "ads-leads=admin:ads")
	provider = testenv.Start(t, node, "testdata/oidc/provider.js", port, s.url+"/console/oidc/callback")
	testenv.WaitUntil(t, "the provider is ready", func() bool {
		response, err := sendRequest(t.Context(), http.MethodGet, issuer+"/.well-known/openid-configuration", "", "")
		return err == nil && response.status == http.StatusOK
	})
	return s, provider, dataDirectory
}

func (b *browser) signInWithProvider(path, login string) {
	b.t.Helper()
	b.openPage(path)
	b.navigateBy("main", "Sign in with single sign-on")
	b.fillField("[name=login]", login)
	b.navigateBy("form", "Continue")
}

func runWeir(t *testing.T, args ...string) string {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), testenv.BuildBinary(t, "weir"), args...).CombinedOutput()
	if err != nil {
		t.Fatalf("weir %q: %v\n%s", args, err, output)
	}
	return string(output)
}

// team is a person in a browser, and a pipeline with a token and a directory of rule files.
type team struct {
	*browser
	namespace, login, token, ruleDirectory string
	limit                                  int
}

func (m *team) runRulesCommand(args ...string) string {
	m.t.Helper()
	return runWeir(m.t, append([]string{"rules", "--server", m.baseURL, "--token", m.token, "--namespace", m.namespace}, args...)...)
}

func TestTeams_ShareOneInstallation(t *testing.T) {
	const planFile = `
rules:
  - {id: %[1]s-plan, scope: tenant, limit: %[2]d, window: 1d}
tests:
  - name: the plan stops at its limit
    steps:
      - {request: {tenant: acme}, repeat: 5, expect: {allowed: %[2]d, rule: %[1]s-plan}}
`
	s, _, _ := startWithProvider(t)
	s.putRule("platform-cap", `{"scope":"global","limit":1000,"window":"1d"}`)
	teams := []*team{{namespace: "search", login: "ann", limit: 1}, {namespace: "ads", login: "bob", limit: 2}}
	for _, m := range teams {
		m.browser = newBrowser(t, s.url)
		m.signInWithProvider("/console/tokens", m.login)
		m.fillField("#new-token [name=name]", m.namespace+"-pipeline")
		m.pressKeys("\teditor")
		m.navigateBy("#new-token", "Create token")
		m.token = m.getText("#secret")

		m.ruleDirectory = t.TempDir()
		testenv.RequireNoError(t, os.WriteFile(filepath.Join(m.ruleDirectory, "plan.yaml"), fmt.Appendf(nil, planFile, m.namespace, m.limit), 0o600))
		oldFile := fmt.Appendf(nil, "rules: [{id: %s-old, scope: ip, limit: 9, window: 1m}]", m.namespace)
		testenv.RequireNoError(t, os.WriteFile(filepath.Join(m.ruleDirectory, "old.yaml"), oldFile, 0o600))
		m.runRulesCommand("test", m.ruleDirectory)
		m.runRulesCommand("apply", "--prune", m.ruleDirectory)
	}
	s.expectStatuses(`{"namespace":"search","tenant":"acme","user":"search-user"}`, statusAllowed, statusRefused)
	s.expectStatuses(`{"namespace":"ads","tenant":"acme","user":"ads-user"}`, statusAllowed, statusAllowed, statusRefused)
	s.expectStatuses(`{"tenant":"acme"}`, statusAllowed, statusAllowed, statusAllowed)
	s.waitForStats(8)

	for i, m := range teams {
		other := teams[1-i]
		otherBefore := other.runRulesCommand("export")
		testenv.RequireNoError(t, os.Remove(filepath.Join(m.ruleDirectory, "old.yaml")))
		m.runRulesCommand("apply", "--prune", m.ruleDirectory)
		if pruned := s.getRule(m.namespace + "-old"); pruned.ID != "" {
			t.Errorf("rule %s exists, expected it to be pruned", pruned.ID)
		}
		if otherAfter := other.runRulesCommand("export"); otherAfter != otherBefore || s.getRule("platform-cap").ID == "" {
			t.Errorf("after the prune of %s: the other team's rules = %s, expected %s, and platform-cap", m.namespace, otherAfter, otherBefore)
		}

		m.openPage("/console/rules/" + m.namespace + "-plan/edit")
		m.fillField("[name=description]", "Edited in the console")
		m.navigateBy("main", "Save")
		for _, path := range []string{"/rules", "/decisions", "/usage", "/history"} {
			m.openPage("/console" + path)
			m.waitForText("main", m.namespace+"-plan")
			if text := m.getText("body"); strings.Contains(text, other.namespace+"-") || strings.Contains(text, other.login+"@") {
				t.Errorf("%s as %s: text = %s, expected nothing of %s", path, m.login, text, other.namespace)
			}
		}
		m.waitForText("main", m.login+"@example.com")
		if audit := s.callAPI(http.MethodGet, "/audit?action=rules&actor="+m.login+"@example.com", ""); !strings.Contains(audit, m.namespace+"-plan") {
			t.Errorf("audit log = %s, expected the edit by %s", audit, m.login)
		}
	}
}

func TestOIDC_RefusalsAndProviderOutage(t *testing.T) {
	s, provider, dataDirectory := startWithProvider(t)
	b := newBrowser(t, s.url)
	for _, status := range []string{"400", "403", "502"} {
		b.expectError("status of " + status)
	}
	b.signInWithProvider("/console", "carol")
	b.waitForText("[role=alert]", "carol@example.com is in no group that has a role")
	b.openPage("/console/oidc/callback?state=unknown&code=unknown")
	b.waitForText("[role=alert]", "Start again")

	provider.Kill()
	s.stopServer()
	s.startServer()
	b.navigateBy("main", "Sign in with single sign-on")
	b.waitForText("[role=alert]", "Tokens and passwords still work")
	b.signIn(strings.TrimSpace(runWeir(t, "admin", "--data", dataDirectory, "token")))
}
