// Package servertest runs a control plane inside a test.
package servertest

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/api"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

// The tokens that every test server has.
const (
	AdminToken  = "admin-token-of-a-test"
	WorkerToken = "worker-token-of-a-test"
)

// Server is a running control plane.
type Server struct {
	*server.Service
	URL     string
	Handler http.Handler
	Store   *store.Store
}

// Start runs a server on a new SQLite file, without the console.
func Start(t testing.TB) *Server {
	return StartOn(t, storetest.Open(t, storetest.NewSQLitePath(t)), nil)
}

// StartOn runs a server on database until the test ends. newConsole may be nil.
func StartOn(t testing.TB, database *store.Store, newConsole func(*server.Service) http.Handler) *Server {
	t.Helper()
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	service, err := server.New(t.Context(), server.Config{Store: database, Logger: logger})
	if err == nil {
		_, err = service.Auth.Bootstrap(t.Context(), auth.BootstrapTokens{Admin: AdminToken, Worker: WorkerToken})
	}
	if err != nil {
		t.Fatal(err)
	}
	config := api.Config{Service: service, Logger: logger}
	if newConsole != nil {
		config.Console = newConsole(service)
	}
	stop := service.Start()
	httpServer := httptest.NewServer(api.New(config))
	t.Cleanup(func() {
		stop()
		httpServer.Close()
	})
	return &Server{Service: service, URL: httpServer.URL, Handler: httpServer.Config.Handler, Store: database}
}

// IssueToken creates a token with the given name, role and namespaces.
func (s *Server) IssueToken(t testing.TB, name string, role model.Role, namespaces ...string) model.IssuedToken {
	t.Helper()
	issued, err := s.Auth.CreateToken(t.Context(), auth.Operator, model.NewToken{Name: name, Role: role, Namespaces: namespaces})
	if err != nil {
		t.Fatal(err)
	}
	return issued
}
