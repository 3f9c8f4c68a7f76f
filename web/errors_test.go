package web

import (
	"net/http"
	"testing"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

func TestWithFallbackPage_ShowsErrorOnTheCurrentPage(t *testing.T) {
	s := newTestServer(t)
	shadow := searchRule
	shadow.Action = rule.Shadow
	s.putRules(shadow)
	editor := s.signInAs(model.RoleEditor)
	deleteForm := editor.loadForm("/console/rules/search", "Delete")
	enforceForm := editor.loadForm("/console/rules/search", "Enforce")
	rollbackForm := editor.loadForm("/console/rollback?to=0", "Roll back")
	shadow.Limit = 77
	s.putRules(shadow)

	const headline = "Nothing was changed, because this was modified after you opened the page"
	enforceForm.submit(http.StatusPreconditionFailed, headline, "77 / 1h")
	page := deleteForm.submit(http.StatusPreconditionFailed, headline, "77 / 1h")
	rollbackForm.submit(http.StatusPreconditionFailed, headline, "limit: 77")
	editor.findForm(page, "Delete").submit(http.StatusOK, "Deleted search")
	deleteForm.submit(http.StatusNotFound, "Nothing was changed", "No rules yet")
}

func TestWithFallbackPage_FailedResetDoesNotClaimNoChange(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	s.signInAs(model.RoleEditor).expect(http.StatusServiceUnavailable, "POST /console/reset?rule=search&tenant=acme", "",
		"The action could not be completed", `value="acme"`)
}
