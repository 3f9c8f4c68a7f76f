package web

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	sessionCookie = "weir_session"
	browserCookie = "weir_browser"
	noticeCookie  = "weir_notice"
	warningCookie = "weir_warning"

	// maxSignInBytes is far below maxFormBytes because the sender is not authenticated.
	maxSignInBytes = 64 << 10
	// browserCookieTTL is just below the 400 days to which browsers cap a cookie's lifetime.
	browserCookieTTL = 365 * 24 * time.Hour
	// flashTTL only has to outlast one redirect on a slow connection.
	flashTTL = time.Minute
)

// readCookie returns the value of a cookie, or "" if it is absent or not in the encoding of setCookie.
func readCookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(name)
	if err != nil {
		return ""
	}
	value, _ := url.QueryUnescape(cookie.Value)
	return value
}

func setCookie(w http.ResponseWriter, r *http.Request, name, value string, ttl time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name:     name,
		Value:    url.QueryEscape(value),
		Path:     basePath,
		MaxAge:   int(ttl.Seconds()),
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
		Secure:   isHTTPS(r),
	})
}

// isHTTPS needs no trusted proxy: a forged header only breaks its sender's own cookies and sign-in.
func isHTTPS(r *http.Request) bool {
	return r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https"
}

func deleteCookie(w http.ResponseWriter, r *http.Request, name string) {
	setCookie(w, r, name, "", -time.Second)
}

// setFlash stores a message for the next page in the cookie called name.
func setFlash(w http.ResponseWriter, r *http.Request, name, message string) {
	if message != "" {
		setCookie(w, r, name, message, flashTTL)
	}
}

// popFlash returns and deletes the message that setFlash stored.
func popFlash(w http.ResponseWriter, r *http.Request, name string) string {
	message := readCookie(r, name)
	if message != "" {
		deleteCookie(w, r, name)
	}
	return message
}

// authenticate resolves the session cookie. The result embeds httpRequest even if the error is not nil.
func (c *console) authenticate(httpRequest *http.Request) (r request, err error) {
	r.Request = httpRequest
	session := readCookie(httpRequest, sessionCookie)
	if session == "" {
		return r, auth.ErrUnauthenticated
	}
	r.principal, err = c.service.Auth.AuthenticateSession(r.Context(), session, c.service.ClientAddress(httpRequest))
	if err != nil {
		return r, err
	}
	r.namespaceOptions = c.listNamespaceOptions(r)
	r.namespace = readSelectedNamespace(r)
	r.fleet, err = c.service.GetTrafficView(r.principal)
	r.wholeFleet, _ = r.fleet.(fleet.View)
	return r, err
}

// buildSignInURL returns the sign-in page, which redirects back to the page that r requested or was submitted from.
func buildSignInURL(r *http.Request) string {
	if r.Method == http.MethodPost {
		return buildURL(signInPath, "next", sanitizeRedirectURL(r.Referer()), "unsubmitted", "true")
	}
	if r.URL.RequestURI() == basePath {
		return signInPath
	}
	return buildURL(signInPath, "next", r.URL.RequestURI())
}

func (c *console) showSignIn(w http.ResponseWriter, r *http.Request) {
	c.writeSignInPage(w, r, http.StatusOK, ui.Form{Values: r.URL.Query()})
}

func (c *console) writeSignInPage(w http.ResponseWriter, r *http.Request, status int, form ui.Form) {
	writeHTML(w, r, status, anonymousLayout("Sign in", signInPage(form, c.service.Auth.HasOIDC())))
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	session, err := c.createSession(w, r)
	if err != nil {
		httpErr := toHTTPError(err)
		form := ui.Form{Values: r.PostForm, Errors: rule.FieldErrors{describeSignInError(r, httpErr)}}
		c.writeSignInPage(w, r, httpErr.status, form)
		return
	}
	setCookie(w, r, sessionCookie, session.Secret, time.Until(session.Expires))
	if session.DeviceCookie != "" {
		setCookie(w, r, browserCookie, session.DeviceCookie, browserCookieTTL)
	}
	http.Redirect(w, r, sanitizeRedirectURL(r.PostForm.Get("next")), http.StatusSeeOther)
}

// signInResult is the outcome of one submission of the sign-in form.
type signInResult struct {
	session auth.Session
	err     error
}

// createSession is idempotent for doubleSubmitWindow, because a sign-in link is valid only once.
func (c *console) createSession(w http.ResponseWriter, r *http.Request) (auth.Session, error) {
	if err := parseForm(w, r, maxSignInBytes); err != nil {
		return auth.Session{}, err
	}
	attempt := auth.SignInAttempt{
		Name:         r.PostForm.Get("name"),
		Secret:       cmp.Or(r.PostForm.Get("token"), r.PostForm.Get("password")),
		Address:      c.service.ClientAddress(r),
		DeviceCookie: readCookie(r, browserCookie),
	}
	if r.PostForm.Get(ui.SubmissionField) == "" {
		return c.service.Auth.SignIn(r.Context(), attempt)
	}
	result := c.signIns.runOnce(hashSubmission(r, ""), func() (signInResult, bool) {
		session, err := c.service.Auth.SignIn(context.WithoutCancel(r.Context()), attempt)
		return signInResult{session, err}, err == nil
	})
	return result.session, result.err
}

// describeSignInError attributes err to the secret that was submitted.
func describeSignInError(r *http.Request, err httpError) rule.FieldError {
	if !r.PostForm.Has("token") {
		if err.status == http.StatusUnauthorized {
			return rule.FieldError{Field: "password", Problem: "The name or the password is incorrect."}
		}
		return rule.FieldError{Field: "password", Problem: err.message}
	}
	if err.status == http.StatusUnauthorized {
		return rule.FieldError{Field: "token", Problem: "This token or sign-in link is unknown, revoked, expired or already used. " +
			"A link works once, within " + ui.FormatDuration(auth.LinkLifetime) + ": create a new one, or use a token or a password."}
	}
	return rule.FieldError{Field: "token", Problem: err.message}
}

func (c *console) signOut(w http.ResponseWriter, r request) error {
	if err := c.service.Auth.SignOut(r.Context(), r.principal); err != nil {
		return err
	}
	deleteCookie(w, r.Request, sessionCookie)
	http.Redirect(w, r.Request, signInPath, http.StatusSeeOther)
	return nil
}
