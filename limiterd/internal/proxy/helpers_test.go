package proxy

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

type testProxy struct {
	*Server
	url  string
	stop func()
}

// startProxy runs a proxy with the rules in front of handler until the test ends.
func startProxy(t testing.TB, rules string, config Config, handler http.HandlerFunc) testProxy {
	t.Helper()
	upstream := httptest.NewServer(handler)
	t.Cleanup(upstream.Close)
	return startServer(t, rules, config, upstream.URL)
}

func startServer(t testing.TB, rules string, config Config, upstreamURL string) testProxy {
	t.Helper()
	var err error
	if config.Upstream, err = ParseUpstream(upstreamURL); err != nil {
		t.Fatal(err)
	}
	config.Limiter = testclient.NewLimiter(t, rules)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.ObserveLatency = func(time.Duration) {}
	server := New(config)
	listener := testclient.Listen(t)
	go func() { _ = server.Serve(listener) }()
	stop := func() {
		ctx, cancel := context.WithCancel(context.Background())
		cancel()
		_ = server.Shutdown(ctx)
	}
	t.Cleanup(stop)
	return testProxy{server, "http://" + listener.Addr().String(), stop}
}

// peek returns the decision on request without charging it.
func (p testProxy) peek(t testing.TB, request limiter.Request) limiter.Decision {
	t.Helper()
	request.Peek = true
	decision, err := p.config.Limiter.Check(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return decision
}
