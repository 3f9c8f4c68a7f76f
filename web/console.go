// Package web implements the browser console. It renders data from [server.Service] and forwards form
// submissions to it. Authorization, validation and history are implemented by the service.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/a-h/templ"
	"github.com/go-chi/chi/v5"

	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	basePath = "/console"
	// maxFormBytes fits a rule with 100,000 match values, the largest that the API accepts.
	maxFormBytes = 8 << 20
)

// console holds the state that all requests share.
type console struct {
	service *server.Service
	router  *chi.Mux
	// pageHandlers maps the pattern of each GET route to its handler, including the role check.
	pageHandlers map[string]pageHandler
	// livePatterns is the set of patterns that the websocket feed may render.
	livePatterns map[string]bool
	renderCache  *renderCache
	submissions  submissionLog
	signIns      *resultCache[signInResult]
}

// request is an authenticated HTTP request whose form has been parsed.
type request struct {
	*http.Request
	principal auth.Principal
	// fleet is restricted to the principal's namespaces.
	fleet fleet.TrafficView
	// wholeFleet is the zero value for a namespaced session, so the pages in namespacedPatterns must not use it.
	wholeFleet fleet.View
	// namespace is the switcher's choice, or "" for all.
	namespace string
	// namespaceOptions are the switcher's options.
	namespaceOptions []ui.Option
}

// pageHandler returns a page or a redirect. The output of a live handler is cached per role, namespaces, host and URL,
// so it must not depend on any other property of the principal.
type pageHandler func(request) (view, error)

// view is the result of a pageHandler: either a page or, if redirectURL is set, a redirect.
type view struct {
	title   string
	section section
	body    templ.Component
	// status is the HTTP status code. Zero means 200.
	status int
	// refreshInterval is how often the feed resends the live regions of body. Zero disables live updates.
	refreshInterval time.Duration
	// pageURL is the GET URL of a page that is the response to a POST request. It defaults to the request's path.
	pageURL string
	// actionErr is the error of a failed action that has no form field to display it.
	actionErr error

	redirectURL string
	// notice is the success message of a write. It is displayed on this page, or on the page at redirectURL.
	notice string
	// warning is displayed with notice if the write may not have the intended effect.
	warning string
}

// New returns the handler for all paths under /console.
func New(service *server.Service) http.Handler {
	router := newConsole(service).router
	protection := http.NewCrossOriginProtection()
	protection.SetDenyHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := newErrorView(errCrossOrigin)
		writeHTML(w, r, v.status, anonymousLayout(v.title, v.body))
	}))
	return withSecurityHeaders(protection.Handler(router))
}

func newConsole(service *server.Service) *console {
	c := &console{
		service:      service,
		router:       chi.NewMux(),
		pageHandlers: map[string]pageHandler{},
		livePatterns: map[string]bool{},
		submissions:  newSubmissionLog(),
		signIns:      newResultCache[signInResult](doubleSubmitWindow),
		renderCache:  newRenderCache(),
	}
	c.registerRoutes()
	return c
}

func withSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "+
			"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// requireSession authenticates the request and parses its form before calling serve. It redirects
// unauthenticated clients to the sign-in page, and renders an error from serve as an error page.
func (c *console) requireSession(serve func(http.ResponseWriter, request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, httpRequest *http.Request) {
		r, err := c.authenticate(httpRequest)
		if errors.Is(err, auth.ErrUnauthenticated) {
			http.Redirect(w, httpRequest, buildSignInURL(httpRequest), http.StatusSeeOther)
			return
		}
		if err == nil {
			r, err = c.restrictToNamespaces(r)
		}
		if err == nil {
			err = parseForm(w, httpRequest, maxFormBytes)
		}
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			c.writeView(w, r, newErrorView(err))
		}
	}
}

// requireRole restricts handle to principals with at least minRole. The service enforces roles as well; this check
// only avoids displaying a form that the principal cannot submit.
func requireRole(minRole model.Role, handle pageHandler) pageHandler {
	return func(r request) (view, error) {
		if !r.principal.HasRole(minRole) {
			message := fmt.Sprintf("This page requires the %s role, and you have the %s role.", minRole, r.principal.Role)
			return view{}, httpError{http.StatusForbidden, message}
		}
		return handle(r)
	}
}

// servePage adapts handle to HTTP.
func (c *console) servePage(handle pageHandler) http.HandlerFunc {
	return c.requireSession(func(w http.ResponseWriter, r request) error {
		v, err := handle(r)
		if err != nil {
			return err
		}
		c.writeView(w, r, v)
		return nil
	})
}

// findPattern returns the pattern of the GET route for urlPath, or "" if there is none.
func (c *console) findPattern(urlPath string) string {
	return c.router.Find(chi.NewRouteContext(), http.MethodGet, urlPath)
}

// buildViewAt calls the handler of the page at pageURL, as the principal of r.
func (c *console) buildViewAt(ctx context.Context, r request, pageURL string) (view, error) {
	route := chi.NewRouteContext()
	pageRequest, err := http.NewRequestWithContext(context.WithValue(ctx, chi.RouteCtxKey, route), http.MethodGet, pageURL, nil)
	if err != nil {
		return view{}, err
	}
	handle, ok := c.pageHandlers[c.router.Find(route, http.MethodGet, pageRequest.URL.Path)]
	if !ok {
		return view{}, errPageNotFound
	}
	pageRequest.Host = r.Host
	pageRequest.Form = pageRequest.URL.Query()
	r.Request = pageRequest
	if r, err = c.restrictToNamespaces(r); err != nil {
		return view{}, err
	}
	v, err := handle(r)
	if err == nil && v.redirectURL != "" {
		return view{}, errPageNotFound
	}
	return v, err
}

func (c *console) writeView(w http.ResponseWriter, r request, v view) {
	if v.redirectURL != "" {
		setFlash(w, r.Request, noticeCookie, v.notice)
		setFlash(w, r.Request, warningCookie, v.warning)
		http.Redirect(w, r.Request, v.redirectURL, http.StatusSeeOther)
		return
	}
	if r.fleet == nil {
		writeHTML(w, r.Request, v.status, anonymousLayout(v.title, v.body))
		return
	}
	data := layoutData{
		principal:    r.principal,
		sections:     listSections(r),
		switcher:     namespaceSwitcher(r.namespaceOptions, r.namespace),
		notice:       cmp.Or(v.notice, popFlash(w, r.Request, noticeCookie)),
		warning:      popFlash(w, r.Request, warningCookie),
		feedURL:      feedPath,
		healthBanner: c.buildHealthBanner(r),
	}
	if r.Method == http.MethodPost && v.pageURL == "" && c.findPattern(r.URL.Path) != "" {
		v.pageURL = r.URL.Path
	}
	if v.refreshInterval > 0 {
		data.feedURL = buildURL(feedPath, "page", cmp.Or(v.pageURL, r.URL.RequestURI()))
	}
	writeHTML(w, r.Request, v.status, layout(data, v))
}

func writeHTML(w http.ResponseWriter, r *http.Request, status int, page templ.Component) {
	templ.Handler(page, templ.WithStatus(cmp.Or(status, http.StatusOK))).ServeHTTP(w, r)
}

// redirectTo is the result of a successful action. A write must have a notice, which the page at url displays.
func redirectTo(url, notice string) (view, error) {
	return view{redirectURL: url, notice: notice}, nil
}
