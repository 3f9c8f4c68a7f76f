package limiterd

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

const anyPort = "127.0.0.1:0"

// twoPerKey admits two requests for each key, and refills too slowly for a test to notice.
const twoPerKey = `rules: [{id: two, scope: key, limit: 2, window: 2h}]`

func writeFile(t testing.TB, path, content string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func writeRulesFile(t testing.TB, rules string) string {
	return writeFile(t, filepath.Join(t.TempDir(), "rules.yaml"), rules)
}

// testWorker is a worker that ends with its test, or at stop.
type testWorker struct {
	*Worker
	stop func()
}

// startWorker runs a standalone worker with those rules, or with none and the settings of config.
func startWorker(t testing.TB, rules string, config Config) testWorker {
	t.Helper()
	if rules != "" {
		config.Rules = []string{writeRulesFile(t, rules)}
	}
	if config.Listen == "" {
		config.Listen = anyPort
	}
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	config.Standalone = config.Redis == ""
	ctx, cancel := context.WithCancel(context.Background())
	worker, err := Start(ctx, config)
	if err != nil {
		cancel()
		t.Fatal(err)
	}
	stop := sync.OnceFunc(func() {
		cancel()
		if err := worker.Wait(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return testWorker{worker, stop}
}

func newFileLogger(t testing.TB, path string) *slog.Logger {
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	return slog.New(slog.NewTextHandler(file, nil))
}

// startProxy runs a worker with every listener, in front of upstream.
func startProxy(t testing.TB, rules string, options Options, upstream http.HandlerFunc) testWorker {
	t.Helper()
	backend := httptest.NewServer(upstream)
	t.Cleanup(backend.Close)
	options.Upstream = backend.URL
	options.ProxyListen = anyPort
	return startWorker(t, rules, Config{RLSListen: anyPort, Options: options})
}
