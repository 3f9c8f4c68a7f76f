package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/model"
)

func TestEditor_KeepsMultilineDescription(t *testing.T) {
	s := newTestServer(t)
	described := searchRule
	described.Description = "First line\n\nThird line\n"
	s.putRules(described)
	s.signInAs(model.RoleEditor).loadForm("/console/rules/search/edit", "Save").set("limit", "9").submit(http.StatusOK, "Saved")
	if actual := s.getRule("search").Description; actual != described.Description {
		t.Errorf("description = %q, expected %q", actual, described.Description)
	}
}

func TestSwitchView_IncompleteRule(t *testing.T) {
	editor := newTestServer(t).signInAs(model.RoleEditor)
	blank := editor.loadForm(newRulePath, "YAML")
	page := blank.set("description", "Unfinished").submit(http.StatusOK, "description: Unfinished", "limit: 100")
	page = editor.findForm(page, "Form").submit(http.StatusOK)
	if actual := editor.findForm(page, "Save").values.Get("description"); actual != "Unfinished" {
		t.Errorf("description after switching twice = %q, expected Unfinished", actual)
	}
	if text := blank.set("limit", "", "window", "").submit(http.StatusOK, "limit:").mainText(); strings.Contains(text, "limit: 0") {
		t.Errorf("page text = %q, expected a blank limit not to become 0", text)
	}
	editor.expectFieldError(blank.set("limit", "many").submit(http.StatusUnprocessableEntity), "-limit", "expected an integer")
}

func TestEditor_ShowsFairShareErrorsAtTheirFields(t *testing.T) {
	editor := newTestServer(t).signInAs(model.RoleEditor)
	form := editor.loadForm(newRulePath+"?template=capacity", "Save")
	form.set("scope", "tenant").submit(http.StatusUnprocessableEntity, "Fair shares: each tenant")
	page := form.set("share.weights.left", `"a, b"`, "share.weights.right", "-1").submit(http.StatusUnprocessableEntity)
	_, weights, _ := strings.Cut(page.body, `<fieldset name="share.weights">`)
	if weights, _, _ = strings.Cut(weights, "</fieldset>"); !strings.Contains(weights, `class="problem"`) {
		t.Errorf("weights = %s, expected an error in the row", weights)
	}
}
