package web

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

const (
	searchEditorURL = "/console/rules/search/edit"
	searchDraftURL  = "/console/rules/search.draft"
)

func TestTrial_ResolvingConflictStillCreatesDraft(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	staleTab := editor.loadForm(searchEditorURL, "Try in shadow").set("limit", "1")
	otherStaleTab := editor.loadForm(searchEditorURL, "Try in shadow").set("limit", "3")
	editor.loadForm(searchEditorURL, "Save").set("limit", "50").submit(http.StatusOK)

	page := staleTab.submit(http.StatusPreconditionFailed, "Someone else changed this rule")
	editor.findForm(page, "Save mine in its place").submit(http.StatusOK, "Started the trial")
	if enforced, draft := s.getRule("search").Limit, s.getRule("search.draft").Limit; enforced != 50 || draft != 1 {
		t.Fatalf("limits = %d enforced and %d in the draft, expected 50 and 1", enforced, draft)
	}

	page = otherStaleTab.submit(http.StatusPreconditionFailed, "Someone else changed this rule")
	page = editor.findForm(page, "Save mine in its place").submit(http.StatusConflict, "started another trial")
	editor.findForm(page, "Save mine in its place").submit(http.StatusOK, "Started the trial")
	if enforced, draft := s.getRule("search").Limit, s.getRule("search.draft").Limit; enforced != 50 || draft != 3 {
		t.Errorf("limits = %d enforced and %d in the draft, expected 50 and 3", enforced, draft)
	}
}

func TestTrial_EnforceKeepsOverrideOfDraft(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	editor.loadForm(searchEditorURL, "Try in shadow").set("limit", "1").submit(http.StatusOK)
	editor.loadForm(searchDraftURL+"/overrides", "Grant override").set("match", "tenant=vip", "limit", "99").submit(http.StatusOK)
	editor.expectPage(searchDraftURL, "overrides[tenant=vip]")
	editor.loadForm(searchDraftURL, "Enforce").submit(http.StatusOK, "Enforced")
	editor.expectPage("/console/rules/search/overrides", "tenant=vip 99")
}

func TestTrial_DeletingRuleDeletesDraft(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	editor.loadForm(searchEditorURL, "Try in shadow").set("limit", "1").submit(http.StatusOK)
	staleEnforce := editor.loadForm(searchDraftURL, "Enforce")
	editor.loadForm("/console/rules/search", "Delete").submit(http.StatusOK)
	staleEnforce.submit(http.StatusNotFound, "Nothing was changed", "No rules yet")
}

func TestTrial_ResultExcludesAbandonedTrial(t *testing.T) {
	testenv.SkipIfShort(t)
	s := newTestServer(t)
	s.putRules(rule.Rule{ID: "search", Scope: rule.ScopeTenant, Limit: 1000, Window: "1d"})
	worker := s.startWorker()
	editor := s.signInAs(model.RoleEditor)
	startTrial := func(limit string) {
		editor.loadForm(searchEditorURL, "Try in shadow").set("limit", limit).submit(http.StatusOK)
		s.waitForRollout(worker)
	}
	startTrial("80")
	s.sendChecks(worker, 90, limiter.Request{Tenant: "first-tenant"})
	editor.waitForPage(searchDraftURL, "10 of 90")
	editor.loadForm(searchDraftURL, "Discard the draft").submit(http.StatusOK, "Discarded the draft")

	// Counts have a resolution of one second, and a second that both trials share is attributed to neither.
	time.Sleep(2 * time.Second)
	startTrial("1")
	s.sendChecks(worker, 10, limiter.Request{Tenant: "second-tenant"})
	editor.waitForPage(searchDraftURL, "9 of 10. Most refused: second-tenant")
	for _, timeRange := range []string{"", "?range=month"} {
		text := editor.getText(searchDraftURL + timeRange)
		if !strings.Contains(text, "Would refuse 90.0% 9 in this trial") || strings.Contains(text, "first-tenant") {
			t.Errorf("page text = %q, expected 90.0%% and nothing of the first trial", text)
		}
	}
}
