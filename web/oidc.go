package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	oidcStartPath    = basePath + "/oidc/start"
	oidcCallbackPath = basePath + "/oidc/callback"
	// oidcCookiePrefix is followed by the state parameter, so that each tab has its own attempt, and a callback
	// is accepted only from the browser that started it.
	oidcCookiePrefix = "weir_oidc_"
	// oidcAttemptTTL allows for a password and a second factor.
	oidcAttemptTTL = 15 * time.Minute
	// maxOIDCNextBytes keeps the attempt's cookie, after escaping, within the 4,096 bytes that browsers accept.
	maxOIDCNextBytes = 400
	// oidcField is the form field that displays a failed single sign-on.
	oidcField = "oidc"
)

// oidcCookie is the content of an attempt's cookie.
type oidcCookie struct {
	Attempt auth.OIDCAttempt
	NextURL string
}

// startOIDCSignIn derives the redirect URL from the request. The provider accepts only registered ones.
func (c *console) startOIDCSignIn(w http.ResponseWriter, r *http.Request) {
	cookie := oidcCookie{NextURL: sanitizeRedirectURL(r.URL.Query().Get("next"))}
	if len(cookie.NextURL) > maxOIDCNextBytes {
		cookie.NextURL = basePath
	}
	redirectURL := url.URL{Scheme: "http", Host: r.Host, Path: oidcCallbackPath}
	if isHTTPS(r) {
		redirectURL.Scheme = "https"
	}
	authorizationURL, attempt, err := c.service.Auth.StartOIDCSignIn(r.Context(), redirectURL.String())
	if err != nil {
		c.writeOIDCError(w, r, cookie.NextURL, err)
		return
	}
	cookie.Attempt = attempt
	encoded, _ := json.Marshal(cookie) // it has only strings
	setCookie(w, r, oidcCookiePrefix+attempt.State, string(encoded), oidcAttemptTTL)
	http.Redirect(w, r, authorizationURL, http.StatusSeeOther)
}

func (c *console) finishOIDCSignIn(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	var cookie oidcCookie
	if json.Unmarshal([]byte(popFlash(w, r, oidcCookiePrefix+query.Get("state"))), &cookie) != nil {
		c.writeOIDCError(w, r, "", httpError{http.StatusBadRequest, "This sign-in has expired, has been used, or was started in another browser. Start again."})
		return
	}
	if code := query.Get("error"); code != "" {
		message := fmt.Sprintf("The provider refused the sign-in: %.64s %.200s", code, query.Get("error_description"))
		c.writeOIDCError(w, r, cookie.NextURL, httpError{http.StatusForbidden, message})
		return
	}
	session, err := c.service.Auth.FinishOIDCSignIn(r.Context(), cookie.Attempt, query.Get("code"), c.service.ClientAddress(r))
	if err != nil {
		c.writeOIDCError(w, r, cookie.NextURL, err)
		return
	}
	setCookie(w, r, sessionCookie, session.Secret, time.Until(session.Expires))
	http.Redirect(w, r, sanitizeRedirectURL(cookie.NextURL), http.StatusSeeOther)
}

func (c *console) writeOIDCError(w http.ResponseWriter, r *http.Request, nextURL string, err error) {
	httpErr := toHTTPError(err)
	form := ui.Form{Values: url.Values{"next": {nextURL}}, Errors: rule.FieldErrors{{Field: oidcField, Problem: httpErr.message}}}
	c.writeSignInPage(w, r, httpErr.status, form)
}
