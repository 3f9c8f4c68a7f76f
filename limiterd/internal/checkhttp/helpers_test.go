package checkhttp

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

type testServer struct {
	*Server
	url string
}

// startServer serves a new limiter with the rules on a loopback port until the test ends.
func startServer(t testing.TB, rules string, config Config) testServer {
	t.Helper()
	config.Limiter = testclient.NewLimiter(t, rules)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	config.Metrics = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	config.IsDraining = func() bool { return false }
	config.ObserveLatency = func(time.Duration) {}
	return serveOn(t, testclient.Listen(t), config)
}

func serveOn(t testing.TB, listener net.Listener, config Config) testServer {
	server := New(config)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Shutdown(context.Background()) })
	return testServer{server, "http://" + listener.Addr().String()}
}

// serveThrough starts a second server with the same limiter on a wrapped listener, and returns its URL.
func (s testServer) serveThrough(t testing.TB, wrap func(net.Listener) net.Listener) string {
	return serveOn(t, wrap(testclient.Listen(t)), s.config).url
}

const twoPerKey = `rules: [{id: two, scope: key, limit: 2, window: 2h}]`
const twoPerAddress = `rules: [{id: two, scope: ip, limit: 2, window: 2h}]`
