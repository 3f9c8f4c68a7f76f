package e2e

import (
	"strings"
	"testing"
)

func TestAccess_CreateUserAndRevokeToken(t *testing.T) {
	s := startStandalone(t)
	s.putRule("search", `{"scope":"tenant","limit":100,"window":"1m"}`)
	admin := s.openAdminBrowser()
	admin.navigateBy(".nav", "Access")
	admin.fillField("#new-user [name=name]", "ada")
	admin.fillField("#new-user [name=password]", "a long password")
	admin.navigateBy("#new-user", "Add user")
	admin.navigateBy(".tabs", "Tokens")
	admin.fillField("#new-token [name=name]", "wall screen")
	admin.navigateBy("#new-token", "Create token")
	secret := admin.getText("#secret")

	guest := newBrowser(t, s.url)
	guest.signIn(secret)
	guest.waitForText(".feed", "Live")
	admin.navigateBy(`#tokens form:has([data-confirm*="wall screen"])`, "Revoke")
	guest.waitForText("main", "Sign in with token")

	guest.expectError("status of 401")
	guest.openPage("/console/rules/search")
	guest.fillField("[name=name]", "ada")
	guest.fillField("[name=password]", "wrong\r")
	guest.waitForText(".field:has([name=password]) .problem", "incorrect")
	guest.fillField("[name=password]", "a long password\r")
	guest.waitForText("h1", "search")
	if page := guest.getText("body"); strings.Contains(page, "Edit") || strings.Contains(page, "Audit log") {
		t.Errorf("the viewer's page contains Edit or Audit log, expected neither:\n%s", page)
	}
	guest.navigateBy(".account", "Sign out")
	guest.openPage("/console")
	guest.waitForText("main", "Sign in with token")
}
