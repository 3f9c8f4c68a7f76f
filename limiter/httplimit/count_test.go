package httplimit_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/rule"
)

func TestMiddleware_CountsByStatus(t *testing.T) {
	for name, test := range map[string]struct {
		respond   func(w http.ResponseWriter, disconnect func())
		isCounted bool
	}{
		"listed status": {func(w http.ResponseWriter, _ func()) { w.WriteHeader(http.StatusUnauthorized) }, true},
		"other status":  {func(http.ResponseWriter, func()) {}, false},
		// The handler may have tested the password, and its status is not that of the result.
		"disconnect before the response": {func(_ http.ResponseWriter, disconnect func()) { disconnect() }, true},
		"disconnect after the response": {func(w http.ResponseWriter, disconnect func()) {
			w.WriteHeader(http.StatusOK)
			disconnect()
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			l := limiter.New(limiter.Config{MaxKeys: 4096})
			defer func() { _ = l.Close(t.Context()) }()
			count := &rule.Count{Status: []rule.StatusPattern{"401"}}
			if err := l.SetRules(rule.Rule{ID: "login", Scope: rule.ScopeGlobal, Limit: 1, Window: "1d", Count: count}); err != nil {
				t.Fatal(err)
			}
			ctx, disconnect := context.WithCancel(t.Context())
			defer disconnect()
			handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { test.respond(w, disconnect) })
			httplimit.Middleware(l, httplimit.Options{})(handler).ServeHTTP(httptest.NewRecorder(), httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil))
			if next, _ := l.Check(t.Context(), limiter.Request{}); next.Allowed == test.isCounted {
				t.Errorf("the next request has Allowed = %t, expected %t", next.Allowed, !test.isCounted)
			}
		})
	}
}
