package e2e

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
)

const (
	adminToken  = "admin-token-for-the-end-to-end-tests"
	workerToken = "worker-token-for-the-end-to-end-tests"
)

const (
	statusAllowed = http.StatusOK
	statusRefused = http.StatusTooManyRequests
)

var (
	credentials = []string{"WEIR_ADMIN_TOKEN=" + adminToken, "WEIR_WORKER_TOKEN=" + workerToken}
	client      = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 16}}
)

// system is a control plane and its workers, each running as a process.
type system struct {
	t       *testing.T
	url     string
	workers []string
	// workerProcesses has the same order as workers. It is empty for `weir up`.
	workerProcesses []*testenv.Process
	args            []string
	server          *testenv.Process
}

// startStandalone runs `weir up`.
func startStandalone(t *testing.T, flags ...string) *system {
	listen := testenv.ReserveAddr(t)
	check := testenv.ReserveAddr(t)
	s := &system{t: t, url: "http://" + listen, workers: []string{"http://" + check}}
	s.args = append([]string{"up", "--listen", listen, "--check-listen", check, "--rls-listen", testenv.ReserveAddr(t)}, flags...)
	if len(flags) == 0 {
		s.args = append(s.args, "--data", t.TempDir())
	}
	s.startServer()
	return s
}

// startCluster runs `weir serve` on Postgres, with workerCount workers that share one Redis.
func startCluster(t *testing.T, workerCount int, postgres *testenv.PostgresServer, redis *testenv.RedisServer) *system {
	s := newServerSystem(t, postgres)
	s.startServer()
	for range workerCount {
		s.addWorker(s.url, redis)
	}
	s.waitForRollout()
	return s
}

// startTwoServers runs two servers on one Postgres, with two workers each. Both results list all four workers.
func startTwoServers(t *testing.T) (first, second *system) {
	postgres := testenv.StartPostgres(t)
	redis := testenv.StartRedis(t)
	first = startCluster(t, 2, postgres, redis)
	second = newServerSystem(t, postgres)
	second.workers = first.workers
	second.startServer()
	first.addWorker(second.url, redis)
	first.addWorker(second.url, redis)
	second.workers = first.workers
	first.waitForRollout()
	second.waitForRollout()
	return first, second
}

func newServerSystem(t *testing.T, postgres *testenv.PostgresServer) *system {
	listen := testenv.ReserveAddr(t)
	return &system{t: t, url: "http://" + listen, args: []string{"serve", "--listen", listen, "--database", postgres.URL}}
}

// addWorker starts a worker that connects to serverURL.
func (s *system) addWorker(serverURL string, redis *testenv.RedisServer) {
	listen := testenv.ReserveAddr(s.t)
	// The timeouts are long so that a busy test machine does not cause degraded decisions.
	args := []string{
		"--server", serverURL, "--token", workerToken, "--redis", redis.URL, "--listen", listen,
		"--rls-listen", testenv.ReserveAddr(s.t), "--data", s.t.TempDir(), "--store-timeout", "2s", "--strict-timeout", "2s",
	}
	s.workerProcesses = append(s.workerProcesses, testenv.Start(s.t, testenv.BuildBinary(s.t, "limiterd"), args...))
	s.workers = append(s.workers, "http://"+listen)
}

func (s *system) startServer() {
	s.server = testenv.StartEnv(s.t, credentials, testenv.BuildBinary(s.t, "weir"), s.args...)
	testenv.WaitUntil(s.t, "the server is ready", func() bool {
		response, err := sendRequest(s.t.Context(), http.MethodGet, s.url+"/readyz", "", "")
		return err == nil && response.status == http.StatusOK
	})
	s.waitForRollout()
}

func (s *system) stopServer() {
	s.server.Signal(syscall.SIGTERM)
	if err := s.server.Wait(); err != nil {
		s.t.Fatalf("the server ended with %v", err)
	}
}

type httpResponse struct {
	status int
	header http.Header
	body   string
}

func sendRequest(ctx context.Context, method, url, token, body string) (httpResponse, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return httpResponse{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	result, err := client.Do(request)
	if err != nil {
		return httpResponse{}, err
	}
	defer result.Body.Close()
	text, err := io.ReadAll(result.Body)
	return httpResponse{result.StatusCode, result.Header, string(text)}, err
}

func decodeJSON[T any](t testing.TB, text string) (decoded T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &decoded); err != nil {
		t.Fatalf("%v in %.500s", err, text)
	}
	return decoded
}

// callAPI sends an API request that must succeed, and returns the response body.
func (s *system) callAPI(method, path, body string) string {
	s.t.Helper()
	response, err := sendRequest(s.t.Context(), method, s.url+path, adminToken, body)
	if err != nil || response.status >= http.StatusMultipleChoices {
		s.t.Fatalf("%s %s: %d %s, error %v", method, path, response.status, response.body, err)
	}
	return response.body
}

func (s *system) putRule(id, body string) {
	s.t.Helper()
	s.callAPI(http.MethodPut, "/rules/"+id, body)
	s.waitForRollout()
}

type revisionHolder struct{ Revision int64 }

func (s *system) getRevision() int64 {
	return decodeJSON[revisionHolder](s.t, s.callAPI(http.MethodGet, "/rules", "")).Revision
}

func (s *system) waitForRollout() {
	s.t.Helper()
	testenv.WaitUntil(s.t, "every worker has the latest revision", func() bool {
		live := 0
		latest := s.getRevision()
		for _, worker := range decodeJSON[struct{ Workers []revisionHolder }](s.t, s.callAPI(http.MethodGet, "/workers", "")).Workers {
			if worker.Revision == latest {
				live++
			}
		}
		return live == len(s.workers)
	})
}

func (s *system) sendCheck(worker int, body string) httpResponse {
	s.t.Helper()
	response, err := sendRequest(s.t.Context(), http.MethodPost, s.workers[worker]+"/check", "", body)
	if err != nil {
		s.t.Fatal(err)
	}
	return response
}

// expectStatuses waits for the rollout, then sends one check for each of statuses, to the workers in rotation.
func (s *system) expectStatuses(body string, statuses ...int) {
	s.t.Helper()
	s.waitForRollout()
	for i, status := range statuses {
		if response := s.sendCheck(i%len(s.workers), body); response.status != status {
			s.t.Fatalf("check %d of %s: status = %d (%s), expected %d", i+1, body, response.status, response.body, status)
		}
	}
}

// startTraffic sends checks as a batch 20 times per second, for at most two minutes. It ignores errors, so it
// continues across a restart.
func (s *system) startTraffic(checks ...string) (stop func()) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*time.Minute)
	var senders sync.WaitGroup
	senders.Go(func() {
		tick := time.NewTicker(50 * time.Millisecond)
		defer tick.Stop()
		for ; ctx.Err() == nil; <-tick.C {
			_, _ = sendRequest(ctx, http.MethodPost, s.workers[0]+"/check/batch", "", buildBatch(checks))
		}
	})
	stop = func() {
		cancel()
		senders.Wait()
	}
	s.t.Cleanup(stop)
	return stop
}

func buildBatch(checks []string) string { return `{"checks":[` + strings.Join(checks, ",") + `]}` }

type counts struct{ Allowed, Refused int64 }

type stats struct {
	counts
	ByScope    map[string]counts `json:"by_scope"`
	ByPriority map[string]counts `json:"by_priority"`
}

// waitForStats returns /stats once it includes at least checkCount checks.
func (s *system) waitForStats(checkCount int64) (actualStats stats) {
	s.t.Helper()
	testenv.WaitUntil(s.t, "every check is in /stats", func() bool {
		actualStats = decodeJSON[stats](s.t, s.callAPI(http.MethodGet, "/stats?last=1h", ""))
		return actualStats.Allowed+actualStats.Refused >= checkCount
	})
	return actualStats
}

func (s *system) openAdminBrowser() *browser {
	b := newBrowser(s.t, s.url)
	b.signIn(adminToken)
	return b
}

func (s *system) getRule(id string) rule.Rule {
	s.t.Helper()
	rules := decodeJSON[struct{ Rules []rule.Rule }](s.t, s.callAPI(http.MethodGet, "/rules", "")).Rules
	if i := slices.IndexFunc(rules, func(r rule.Rule) bool { return r.ID == id }); i >= 0 {
		return rules[i]
	}
	return rule.Rule{}
}
