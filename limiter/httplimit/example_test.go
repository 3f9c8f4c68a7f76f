package httplimit_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/rule"
)

func ExampleMiddleware() {
	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

	l := limiter.New(limiter.Config{})
	defer l.Close(context.Background())
	if err := l.SetRules(rule.Rule{ID: "per-ip", Scope: rule.ScopeIP, Limit: 2, Window: "1h"}); err != nil {
		log.Fatal(err)
	}
	handler := httplimit.Middleware(l, httplimit.Options{})(app)

	for range 3 {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(reply.Code, reply.Header().Get("RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

// A token budget: each request reserves an estimate, and is charged what it really used.
func ExampleMiddleware_realCost() {
	l := limiter.New(limiter.Config{})
	defer l.Close(context.Background())
	if err := l.SetRules(rule.Rule{ID: "tokens", Scope: rule.ScopeTenant, Limit: 1000, Window: "300d"}); err != nil {
		log.Fatal(err)
	}
	limit := httplimit.Middleware(l, httplimit.Options{Describe: func(_ *http.Request, r *limiter.Request) {
		r.Tenant = "acme"
		r.Cost = 400
	}})
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { guard.SetCost(r.Context(), 100) }))

	for range 2 {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/complete", nil))
		fmt.Println(reply.Header().Get("RateLimit-Remaining"))
	}
	// Output:
	// 600
	// 500
}
