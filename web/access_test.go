package web

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

func TestUpdateUser_StalePasswordResetKeepsRole(t *testing.T) {
	admin := newTestServer(t).signInAs(model.RoleAdmin)
	addUser := admin.loadForm("/console/users", "Add user").set("name", "ada", "password", "a long password", "role", "admin")
	addUser.submit(http.StatusOK)
	admin.expectFieldError(addUser.set("role", "viewer").submit(http.StatusUnprocessableEntity), "-name", "already exists")
	staleTab := admin.loadForm("/console/users", "Save")
	admin.expectFieldError(staleTab.set("new_password", "short").submit(http.StatusUnprocessableEntity), "user-ada", "10")
	admin.loadForm("/console/users", "Save").set("new_role", "viewer").submit(http.StatusOK, "Saved ada")

	page := staleTab.set("new_password", "another long password").submit(http.StatusPreconditionFailed, "Nothing was changed")
	admin.findForm(page, "Save").set("new_password", "another long password").submit(http.StatusOK, "Saved ada")
	if actual := admin.loadForm("/console/users", "Save").values.Get("new_role"); actual != "viewer" {
		t.Errorf("role = %s, expected viewer", actual)
	}
}

func TestTokens_MarksExpired(t *testing.T) {
	s := newTestServer(t)
	admin := s.signInAs(model.RoleAdmin)
	if text := admin.getText(tokensPath); strings.Contains(text, "expired") {
		t.Errorf("page text = %q, expected no expired token", text)
	}
	shortLived := model.NewToken{Name: "short-lived", Role: model.RoleViewer, Expires: time.Now().Add(time.Second)}
	if _, err := s.Auth.CreateToken(t.Context(), auth.Operator, shortLived); err != nil {
		t.Fatal(err)
	}
	admin.waitForPage(tokensPath, "expired")
}
