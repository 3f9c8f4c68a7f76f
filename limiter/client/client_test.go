package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/client"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/limiterd"
	"github.com/weir-limiter/weir/rule"
)

const token = "check-token"

var discardLogger = slog.New(slog.DiscardHandler)

// startWorker starts a worker that admits two requests for each key, unless config names a server.
func startWorker(t *testing.T, config limiterd.Config) (url string) {
	if config.Server == "" {
		config.Rules = []string{filepath.Join(t.TempDir(), "rules.yaml")}
		if err := os.WriteFile(config.Rules[0], []byte(`rules: [{id: two, scope: key, limit: 2, window: 2h}]`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if config.Listen == "" {
		config.Listen = "127.0.0.1:0"
	}
	config.Standalone = true
	config.CheckToken = token
	config.Logger = discardLogger
	w, err := limiterd.Start(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Wait() })
	return w.URL()
}

func newClient(t *testing.T, config client.Config) *client.Client {
	if config.Timeout == 0 {
		config.Timeout = time.Minute
	}
	config.Token = token
	config.Logger = discardLogger
	c, err := client.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

// checkRepeatedly checks a key count times: + is allowed, - refused, and ? marks a degraded decision.
func checkRepeatedly(t *testing.T, c *client.Client, key string, count int) (verdicts string) {
	for range count {
		decision, err := c.Check(t.Context(), limiter.Request{Key: key})
		if err != nil {
			t.Fatal(err)
		}
		verdicts += map[bool]string{true: "+", false: "-"}[decision.Allowed] + map[bool]string{true: "?"}[decision.Degraded]
	}
	return verdicts
}

func TestCheck_SkipsUnavailableWorkers(t *testing.T) {
	unreachableURL := "http://" + testenv.ReserveAddr(t)
	c := newClient(t, client.Config{Workers: []string{unreachableURL, startWorker(t, limiterd.Config{Server: unreachableURL, Token: "t"}), startWorker(t, limiterd.Config{})}})
	if actual := checkRepeatedly(t, c, "k", 6); actual != "++----" {
		t.Errorf("verdicts = %s, expected ++----", actual)
	}
}

func TestCheck_FailureModesAndRecovery(t *testing.T) {
	testenv.SkipIfShort(t)
	fallback := limiter.New(limiter.Config{})
	defer fallback.Close(t.Context())
	if err := fallback.SetRules(rule.Rule{ID: "one", Scope: rule.ScopeKey, Limit: 1, Window: "1h"}); err != nil {
		t.Fatal(err)
	}
	for expected, config := range map[string]client.Config{
		"+?+?": {}, "-?-?": {OnFailure: rule.FailClosed}, "+?-?": {OnFailure: rule.FailLocal, Fallback: fallback},
	} {
		address := testenv.ReserveAddr(t)
		config.Workers = []string{"http://" + address}
		c := newClient(t, config)
		if actual := checkRepeatedly(t, c, "k", 2); actual != expected {
			t.Errorf("%q: actual %s, expected %s", config.OnFailure, actual, expected)
		}
		startWorker(t, limiterd.Config{Listen: address})
		testenv.WaitUntil(t, "the worker is used again", func() bool { return checkRepeatedly(t, c, "k", 1) == "+" })
	}
}

func TestCheck_UnresponsiveWorkerOpensBreaker(t *testing.T) {
	frozen, err := net.Listen("tcp", "127.0.0.1:0") // the kernel accepts connections that are never read
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close()
	c := newClient(t, client.Config{Workers: []string{"http://" + frozen.Addr().String()}, Timeout: 100 * time.Millisecond})
	if actual := checkRepeatedly(t, c, "k", 100); actual != strings.Repeat("+?", 100) {
		t.Errorf("verdicts = %s, expected 100 degraded admissions", actual)
	}
	_ = frozen.(*net.TCPListener).SetDeadline(time.Now().Add(time.Second))
	for connectionCount := 0; ; connectionCount++ {
		conn, err := frozen.Accept()
		if err != nil {
			break
		}
		conn.Close()
		if connectionCount == 10 {
			t.Fatal("100 checks tried the worker more than 10 count")
		}
	}
}

func TestCheck_InvalidRequestIsNotAnOutage(t *testing.T) {
	c := newClient(t, client.Config{Workers: []string{startWorker(t, limiterd.Config{})}})
	for field, request := range map[string]limiter.Request{
		"ip":       {IP: "nowhere"},
		"endpoint": {Endpoint: strings.Repeat("/a", wire.MaxValue)},
		"body":     {Endpoint: strings.Repeat("/a", wire.MaxBody)},
	} {
		decision, err := c.Check(t.Context(), request)
		if invalid, ok := errors.AsType[*limiter.RequestError](err); !ok || invalid.Field != field || decision.Allowed {
			t.Errorf("decision = %+v, %v; expected a RequestError for %s", decision, err, field)
		}
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if decision, err := c.Check(cancelled, limiter.Request{}); !errors.Is(err, context.Canceled) || decision.Allowed {
		t.Errorf("decision = %+v, %v; expected context.Canceled", decision, err)
	}
	if actual := checkRepeatedly(t, c, "k", 3); actual != "++-" {
		t.Errorf("verdicts = %s, expected ++-", actual)
	}
}

func TestCheck_BinaryKeyAndLongQuery(t *testing.T) {
	c := newClient(t, client.Config{Workers: []string{startWorker(t, limiterd.Config{})}})
	request := limiter.Request{Key: "\xff\x00\"", Endpoint: "/search?q=" + strings.Repeat("a", wire.MaxBody)}
	for _, expected := range []bool{true, true, false} {
		if decision, err := c.Check(t.Context(), request); err != nil || decision.Allowed != expected || decision.Degraded {
			t.Errorf("decision = %+v, %v; expected Allowed = %t", decision, err, expected)
		}
	}
}

func TestSettle_CountsOnce(t *testing.T) {
	c := newClient(t, client.Config{Workers: []string{startWorker(t, limiterd.Config{})}})
	decision, _ := c.Check(t.Context(), limiter.Request{Key: "k", Cost: 2, WantTicket: true})
	for _, expected := range []bool{true, false} {
		if counted, err := c.Settle(t.Context(), limiter.Settlement{Ticket: decision.Ticket, Cost: new(int64(1))}); counted != expected || err != nil {
			t.Errorf("actual %v, %v; expected %v", counted, err, expected)
		}
	}
	if _, err := c.Settle(t.Context(), limiter.Settlement{Ticket: "forged"}); !errors.Is(err, limiter.ErrBadTicket) {
		t.Errorf("error = %v, expected ErrBadTicket", err)
	}
	if actual := checkRepeatedly(t, c, "k", 2); actual != "+-" {
		t.Errorf("verdicts = %s, expected +-", actual)
	}
}

// The workers here share nothing, so what a key is admitted shows how many of them it reached.
func TestCheck_ReachLimitsWorkerCount(t *testing.T) {
	workers := []string{startWorker(t, limiterd.Config{}), startWorker(t, limiterd.Config{}), startWorker(t, limiterd.Config{})}
	for reach, expected := range map[int]int{0: 6, 1: 2, 2: 4} {
		if actual := checkRepeatedly(t, newClient(t, client.Config{Workers: workers, Reach: reach}), fmt.Sprint("key", reach), 12); strings.Count(actual, "+") != expected {
			t.Errorf("reach %d: verdicts = %s, expected %d admissions", reach, actual, expected)
		}
	}
}

func TestNew_InvalidConfig(t *testing.T) {
	one := []string{"http://127.0.0.1:1"}
	for _, config := range []client.Config{{}, {Workers: []string{"localhost:8081"}}, {Workers: one, OnFailure: "shut"}, {Workers: one, OnFailure: rule.FailLocal}} {
		if _, err := client.New(config); err == nil {
			t.Errorf("%+v was accepted, expected an error", config)
		}
	}
}
