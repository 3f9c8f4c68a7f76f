// Package api is the control plane's HTTP handler: the REST API, health probes, metrics, and the console's mount point.
// The API accepts only bearer tokens, never cookies, so it is not exposed to cross-site request forgery.
package api

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humachi"
	"github.com/go-chi/chi/v5"
	"github.com/go-chi/chi/v5/middleware"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/semaphore"

	"github.com/weir-limiter/weir/server"
)

// Config configures the handler. Only Service is required.
type Config struct {
	Service *server.Service
	// Console is served under /console, and receives the full path.
	Console http.Handler
	Logger  *slog.Logger
}

type handler struct {
	service        *server.Service
	logger         *slog.Logger
	router         chi.Router
	huma           huma.API
	largeBodySlots *semaphore.Weighted
}

// New returns the handler of every route.
func New(config Config) http.Handler {
	h := &handler{
		service:        config.Service,
		logger:         cmp.Or(config.Logger, slog.Default()),
		router:         chi.NewRouter(),
		largeBodySlots: semaphore.NewWeighted(maxConcurrentLargeBodies),
	}
	h.router.Use(setSecurityHeaders, middleware.GetHead)
	h.router.NotFound(h.serveUnknownRoute)
	h.router.MethodNotAllowed(h.serveUnknownRoute)
	h.huma = humachi.New(h.router, newOpenAPIConfig())
	h.registerHealthRoutes()
	h.registerRuleRoutes()
	h.registerOverrideRoutes()
	h.registerTrialRoutes()
	h.registerHistoryRoutes()
	h.registerFleetRoutes()
	h.registerUsageRoutes()
	h.registerBanRoutes()
	h.registerDirectoryRoutes()
	h.registerTuningRoutes()
	h.registerAlertRoutes()
	h.registerAccessRoutes()
	h.registerOpenAPIRoute()
	if config.Console != nil {
		h.router.Handle("/console", config.Console)
		h.router.Handle("/console/*", config.Console)
		h.router.Get("/", http.RedirectHandler("/console", http.StatusFound).ServeHTTP)
	}
	return h.router
}

// setSecurityHeaders sets the headers for data responses. The console overrides them for its pages.
func setSecurityHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func (h *handler) registerHealthRoutes() {
	h.router.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	h.router.Get("/readyz", func(w http.ResponseWriter, r *http.Request) {
		if h.service.Ping(r.Context()) != nil {
			http.Error(w, "the database is unreachable or read-only", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(h.service.Collectors()...)
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	h.router.Get("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP)
}

func (h *handler) serveUnknownRoute(w http.ResponseWriter, r *http.Request) {
	methods := []string{http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete}
	allowedMethods := strings.Join(slices.DeleteFunc(methods, func(method string) bool {
		return !h.router.Match(chi.NewRouteContext(), method, r.URL.Path)
	}), ", ")
	switch {
	case allowedMethods != "":
		w.Header().Set("Allow", allowedMethods)
		h.writeError(w, r, newProblem(http.StatusMethodNotAllowed, "this path accepts %s", allowedMethods))
	case strings.HasPrefix(r.URL.Path, "/check"):
		h.writeError(w, r, newProblem(http.StatusNotFound, "this is the control plane: send checks to a worker, by default on port 8081"))
	default:
		h.writeError(w, r, newProblem(http.StatusNotFound, "unknown path: /openapi.json lists the paths"))
	}
}
