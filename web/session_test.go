package web

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestSignIn_RedirectsOnlyWithinConsole(t *testing.T) {
	c := newTestServer(t).newClient()
	for next, expected := range map[string]string{
		"/console/rules?q=a+b": "/console/rules?q=a+b", "": basePath, "//elsewhere.example": basePath, "/consoles": basePath,
		"https://elsewhere.example/console/rules": "/console/rules", "/console/../rules": basePath, `/\elsewhere.example`: basePath,
	} {
		actual := c.send("POST /console/sign-in", "token="+servertest.AdminToken+"&next="+url.QueryEscape(next), "X-Forwarded-Proto", "https")
		if actual.header.Get("Location") != expected {
			t.Errorf("next=%q: Location = %q, expected %q", next, actual.header.Get("Location"), expected)
		}
		if cookie := actual.header.Get("Set-Cookie"); !strings.Contains(cookie, "HttpOnly; Secure; SameSite=Lax") {
			t.Errorf("Set-Cookie = %q, expected HttpOnly, Secure and SameSite=Lax", cookie)
		}
	}
}

func TestSignIn_LinkSurvivesDoubleSubmitButNotReuse(t *testing.T) {
	s := newTestServer(t)
	link, err := s.Auth.CreateSignInLink(t.Context(), auth.Operator)
	if err != nil {
		t.Fatal(err)
	}
	_, code, _ := strings.Cut(link, "token=")
	form := s.newClient().loadForm(signInPath, "Sign in with token").set("token", code)
	form.submit(http.StatusOK, "Welcome")
	form.submit(http.StatusOK, "Welcome")

	other := s.newClient()
	page := other.loadForm(signInPath, "Sign in with token").set("token", code).submit(http.StatusUnauthorized)
	other.expectFieldError(page, "-token", "already used")
}

func TestRequireSession_PostReturnsToItsPageAfterSignIn(t *testing.T) {
	client := newTestServer(t).newClient()
	location := client.send("POST /console/rules/search/edit", "", "Referer", client.URL+"/console/rules/search/edit").header.Get("Location")
	client.expect(http.StatusOK, "GET "+location, "", "the form was not submitted", `name="next" value="/console/rules/search/edit"`)
}
