package fleet

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/redisstore"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

var (
	discardLogger = slog.New(slog.DiscardHandler)
	testSecret    = rule.SecretFrom("test")
	acme          = limiter.Request{Tenant: "acme"}
)

// must returns value, and panics with err if it is not nil.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func expectEqual[T any](t testing.TB, name string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s = %+v, expected %+v", name, actual, expected)
	}
}

// markSlow skips t under -short, and otherwise runs it in parallel: these tests mostly wait for reports.
func markSlow(t *testing.T) {
	testenv.SkipIfShort(t)
	t.Parallel()
}

func newTenantRule(id string, limit int64) rule.Rule {
	return rule.Rule{ID: id, Scope: rule.ScopeTenant, Limit: limit, Window: "30d"}
}

func newRuleSet(revision int64, rules ...rule.Rule) rule.Set {
	return rule.Set{Revision: revision, Secret: testSecret, Rules: rules}
}

func openSQLite(t testing.TB) *store.Store { return storetest.Open(t, storetest.NewSQLitePath(t)) }

// testServer is an address whose hub can be stopped and replaced, like a server process.
type testServer struct {
	t    testing.TB
	url  string
	hub  atomic.Pointer[Hub]
	stop func()
}

func startServer(t testing.TB, db *store.Store, rules ...rule.Rule) *testServer {
	s := &testServer{t: t}
	routes := http.NewServeMux()
	routes.HandleFunc(protocol.Path, func(w http.ResponseWriter, r *http.Request) { s.hub.Load().ServeWorker(w, r) })
	routes.HandleFunc("/stream", func(w http.ResponseWriter, r *http.Request) { s.view().ServeStream(w, r) })
	s.start(db, rules...)
	listener := httptest.NewServer(routes)
	t.Cleanup(func() {
		s.stop()
		listener.Close()
	})
	s.url = listener.URL
	return s
}

func (s *testServer) start(db *store.Store, rules ...rule.Rule) {
	hub := New(Config{Store: db, Logger: discardLogger})
	hub.Publish(newRuleSet(1, rules...))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { hub.Run(ctx) })
	s.stop = func() {
		cancel()
		running.Wait()
	}
	s.hub.Store(hub)
}

func (s *testServer) view() View { return s.hub.Load().View() }

// publish publishes rules as the next revision.
func (s *testServer) publish(rules ...rule.Rule) {
	hub := s.hub.Load()
	hub.Publish(newRuleSet(hub.rules.Current().Number()+1, rules...))
}

func (s *testServer) getStats(last time.Duration) model.Stats {
	return must(s.view().GetStats(s.t.Context(), last))
}

// waitForCounts waits until the expected number of decisions is counted, and then compares the counts.
func (s *testServer) waitForCounts(expected model.Counts) {
	s.t.Helper()
	testenv.WaitUntil(s.t, "every decision is counted", func() bool {
		stats := s.getStats(model.Live)
		return stats.Allowed+stats.Refused >= expected.Allowed+expected.Refused
	})
	expectEqual(s.t, "counts", s.getStats(model.Live).Counts, expected)
}

func (s *testServer) waitForRollout(revision int64, workerCount int) {
	s.t.Helper()
	testenv.WaitUntil(s.t, "the workers have the revision", func() bool { return s.view().GetRollout(revision).Live == workerCount })
}

func (s *testServer) sumCostsByTenant() map[string]int64 {
	costs := map[string]int64{}
	for _, row := range must(s.view().GetUsage(s.t.Context(), model.UsageQuery{})).Usage {
		costs[row.Tenant] += row.Cost
	}
	return costs
}

// testWorker is a real limiter with a real agent.
type testWorker struct {
	*limiter.Limiter
	t     testing.TB
	agent *push.Agent
}

func newTestWorker(t testing.TB, agentConfig push.Config, config limiter.Config) *testWorker {
	agentConfig.Region = config.Region
	agentConfig.Logger = discardLogger
	agent := must(push.NewAgent(agentConfig))
	config.Observer = agent
	config.Logger = discardLogger
	config.MaxKeys = 1 << 13
	w := &testWorker{Limiter: limiter.New(config), t: t, agent: agent}
	agent.Start(w.Limiter)
	return w
}

// startWorkerWith connects a worker to the server, and waits until it has rules.
func (s *testServer) startWorkerWith(config limiter.Config, dataDir string) *testWorker {
	w := newTestWorker(s.t, push.Config{Server: s.url, DataDir: dataDir}, config)
	s.t.Cleanup(w.close)
	testenv.WaitUntil(s.t, "the worker is ready", w.Ready)
	return w
}

func (s *testServer) startWorker() *testWorker { return s.startWorkerWith(limiter.Config{}, "") }

// startRedisWorker has long store timeouts, so that CPU contention causes no degraded decision.
func (s *testServer) startRedisWorker(region, redisURL string) *testWorker {
	redis := must(redisstore.Open(redisURL))
	s.t.Cleanup(func() { _ = redis.Close() })
	return s.startWorkerWith(limiter.Config{Region: region, Store: redis, StoreTimeout: time.Second, StrictTimeout: time.Second}, "")
}

func (w *testWorker) close() {
	if err := w.agent.Close(context.Background()); err != nil {
		w.t.Error(err)
	}
	_ = w.Close(context.Background())
}

func (w *testWorker) check(count int, request limiter.Request) (allowedCount int64) {
	for range count {
		if must(w.Check(context.Background(), request)).Allowed {
			allowedCount++
		}
	}
	return allowedCount
}

// scriptedWorker sends messages that a real worker would produce only after days or a fault.
type scriptedWorker struct {
	t     testing.TB
	conn  *protocol.Conn
	runID string
}

func (s *testServer) connectScripted(runID string, clock time.Time) *scriptedWorker {
	w := &scriptedWorker{t: s.t, conn: must(protocol.Dial(s.t.Context(), nil, s.url, "")), runID: runID}
	s.t.Cleanup(w.conn.Close)
	w.send(protocol.WorkerMessage{Hello: &protocol.Hello{ID: runID, RunID: runID, Region: "eu", Now: clock}})
	return w
}

func (w *scriptedWorker) send(message protocol.WorkerMessage) {
	w.t.Helper()
	testenv.RequireNoError(w.t, w.conn.Write(message))
}

func (w *scriptedWorker) sendSamples(samples ...protocol.Sample) {
	w.send(protocol.WorkerMessage{StatusReport: &protocol.StatusReport{Samples: samples}})
}

// sendReport returns once the report is stored.
func (w *scriptedWorker) sendReport(sequence int64, counts []protocol.Count, usage ...protocol.UsageRow) {
	w.t.Helper()
	w.send(protocol.WorkerMessage{Report: &protocol.Report{RunID: w.runID, Sequence: sequence, Region: "eu", Counts: counts, Usage: usage}})
	for {
		var message protocol.ServerMessage
		testenv.RequireNoError(w.t, w.conn.Read(&message))
		if message.StoredReport != nil && message.StoredReport.Sequence == sequence {
			return
		}
		w.send(protocol.WorkerMessage{})
	}
}

// newCounts returns the rows that a worker reports for n decisions of one rule.
func newCounts(at time.Time, ruleID string, outcome protocol.Outcome, n int64) []protocol.Count {
	class := protocol.ClassOf(rule.ScopeTenant, rule.Normal, outcome)
	return []protocol.Count{
		{At: at.Unix(), Series: protocol.AllDecisions, Class: class, N: n},
		{At: at.Unix(), Series: ruleID, Class: class, N: n},
	}
}

func newUsageRow(at time.Time, tenant string, cost int64) protocol.UsageRow {
	return protocol.UsageRow{Hour: at.Truncate(time.Hour).Unix(), Tenant: tenant, Rule: "plan", Cost: cost}
}
