package web

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const searchOverridesURL = "/console/rules/search/overrides"

func TestOverrides_StaleGrantDoesNotReplaceBlock(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	staleGrant := editor.loadForm(searchOverridesURL, "Grant override").set("limit", "100")
	editor.loadForm(searchOverridesURL, "Block").set("match", "tenant=acme").submit(http.StatusOK, "Blocked")

	page := staleGrant.set("match", "tenant=acme").submit(http.StatusPreconditionFailed, "was blocked in revision 2", "tenant=acme blocked")
	staleGrant.set("match", "tenant=other").submit(http.StatusOK, "tenant=acme blocked", "tenant=other 100")
	editor.findForm(page, "Grant override").submit(http.StatusOK, "tenant=acme 100", "This lifted the block of tenant=acme.")
}

func TestOverrides_EditKeepsExpiryAndReason(t *testing.T) {
	s := newTestServer(t)
	original := rule.Override{
		Match: rule.Match{"tenant": {"acme"}}, Limit: 10, Burst: 20, Reason: "launch\nweek",
		Expires: time.Now().Add(100 * time.Hour).Truncate(time.Second),
	}
	withOverride := searchRule
	withOverride.Overrides = []rule.Override{original}
	s.putRules(withOverride)
	editor := s.signInAs(model.RoleEditor)
	editURL := buildURL(searchOverridesURL, "edit", store.OverrideID(original.Match))
	editor.expect(http.StatusOK, "GET "+searchOverridesURL, "", `href="`+editURL+`"`)

	form := editor.loadForm(editURL, "Save override")
	editor.expectFieldError(form.set("limit", "many").submit(http.StatusUnprocessableEntity, "Edit the override"), "override-limit", "integer")
	form.set("limit", "15").submit(http.StatusOK, "Set a limit of 15")
	expected := original
	expected.Limit = 15
	if actual := s.getRule("search"); actual.CountOverrides() != 1 || !actual.GetOverride(0).Equal(expected) {
		t.Errorf("overrides = %+v, expected %+v", actual, expected)
	}
	form.set("limit", "16").submit(http.StatusPreconditionFailed, "limit of 15")
	editor.loadForm(editURL, "Save override").set("limit", "0").submit(http.StatusOK, "Blocked tenant=acme")
}

func TestOverrides_WarnsOfHiddenAndMisspelled(t *testing.T) {
	s := newTestServer(t)
	s.putRules(searchRule)
	editor := s.signInAs(model.RoleEditor)
	editor.loadForm(searchOverridesURL, "Block").set("match", "tenant=trial-*").submit(http.StatusOK)
	grant := editor.loadForm(searchOverridesURL, "Grant override").set("limit", "9")
	grant.set("match", "tenant=trial-7").submit(http.StatusOK, "It has no effect", "tenant=trial-7 hidden by the earlier override for tenant=trial-*")
	page := grant.set("match", "tennant=acme").submit(http.StatusOK)
	if _, warning, _ := strings.Cut(page.body, `id="warning"`); !strings.Contains(warning[:min(len(warning), 300)], "tenant") {
		t.Errorf("page text = %q, expected a warning that suggests tenant", page.mainText())
	}
}
