package web

import (
	"net/http"
	"testing"

	"github.com/weir-limiter/weir/server/model"
)

func TestRollback_RestoresDeletedRule(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	editor.expect(http.StatusSeeOther, "POST /console/rules/search/delete?version=1", "")
	editor.expect(http.StatusOK, "GET /console/history", "", "Deleted search", "/console/rollback?to=1")
	editor.expect(http.StatusOK, "GET /console/rollback?to=1", "", "created", "version=2")
	editor.expect(http.StatusPreconditionFailed, "POST /console/rollback?to=1&version=1", "")
	editor.expect(http.StatusSeeOther, "POST /console/rollback?to=1&version=2", "")
	editor.expect(http.StatusOK, "GET /console/rules/search", "", "2 / 1h")
}

func TestRestoreRule_KeepsLaterChanges(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	editor.loadForm("/console/rules/search", "Delete").submit(http.StatusOK)
	s.putRules(generateRules(1)...)
	staleTab := editor.loadForm("/console/history?rule=search", "Restore search")
	editor.loadForm("/console/history", "Restore search").submit(http.StatusOK, "Restored search as revision 4", "2 / 1h")
	editor.expectPage("/console/rules", "rule-00000", "search")
	staleTab.submit(http.StatusConflict, "Nothing was changed", "already exists")
}
