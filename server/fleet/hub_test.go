package fleet

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/workers"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func expectErrorIs(t *testing.T, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Errorf("error = %v, expected %v", actual, expected)
	}
}

// commitRevisions commits count revisions that no hub publishes.
func commitRevisions(t *testing.T, db *store.Store, count int64) {
	cache := must(db.NewRuleCache(t.Context(), func(*store.Snapshot) {}))
	for limit := range count {
		must(cache.CommitEdit(t.Context(), store.Actor{}, func(e *store.Edit) error {
			e.PutRule(must(newTenantRule("plan", limit).Normalize(nil)))
			return nil
		}))
	}
}

func TestHub_ExplainAndResetReachEveryServer(t *testing.T) {
	markSlow(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		perKey := rule.Rule{ID: "key", Scope: rule.ScopeKey, Limit: 3, Window: "30d"}
		a := startServer(t, open(), perKey)
		b := startServer(t, open(), perKey)
		hub := a.hub.Load()
		request := limiter.Request{Key: "sk_0123456789abcdef", Endpoint: "/search?api_key=sk_0123456789abcdef"}
		_, err := a.view().Explain(t.Context(), request)
		expectErrorIs(t, err, workers.ErrNoWorkers)

		local := a.startWorker()
		remote := b.startWorker()
		a.waitForRollout(1, 2)
		local.check(1, request)
		remote.check(3, request)
		explained := must(a.view().Explain(t.Context(), request))
		expectEqual(t, "Allowed", explained.Decision.Allowed, false)
		expectEqual(t, "WindowSeconds", explained.Decision.WindowSeconds, 30*24*3600)
		expectEqual(t, "Worker", explained.Worker, remote.agent.WorkerID())
		expectEqual(t, "Asked", explained.Asked, 2)
		expectEqual(t, "reset", must(hub.Reset(t.Context(), "key", request)), model.Reached{Workers: 2})
		expectEqual(t, "allowed after the reset", []int64{local.check(4, request), remote.check(4, request)}, []int64{3, 3})

		_, err = hub.Reset(t.Context(), "other", request)
		expectErrorIs(t, err, limiter.ErrUnknownRule)
		_, err = hub.Reset(t.Context(), "key", acme)
		if requestError, ok := errors.AsType[*limiter.RequestError](err); !ok || requestError.Field != "key" {
			t.Errorf("error = %v, expected a RequestError for key", err)
		}

		for _, credential := range []limiter.Attribute{{Name: "x-api-key", Value: request.Key}, {Name: "path", Value: request.Endpoint}} {
			request.Attributes = []limiter.Attribute{credential}
			expectEqual(t, "Asked with "+credential.Name, must(a.view().Explain(t.Context(), request)).Asked, 2)
			expectEqual(t, "reset with "+credential.Name, must(hub.Reset(t.Context(), "key", request)), model.Reached{Workers: 2})
		}
		testenv.RequireNoError(t, hub.store.ScanFleetLog(t.Context(), 0, 1<<60, "", func(entry store.LogEntry) error {
			if strings.Contains(entry.Body, "0123456789") {
				return fmt.Errorf("the key is in the log: %s", entry.Body)
			}
			return nil
		}))
	})
}

// A block has been committed, and each server publishes it only after Explain was called.
func TestHub_ExplainWaitsForLatestRevision(t *testing.T) {
	markSlow(t)
	db := openSQLite(t)
	withoutWorker := startServer(t, db, newTenantRule("plan", 10))
	withWorker := startServer(t, db, newTenantRule("plan", 10))
	withWorker.startWorker()
	withoutWorker.waitForRollout(1, 1)
	commitRevisions(t, db, 2)
	blocked := newTenantRule("plan", 10)
	blocked.Overrides = []rule.Override{{Match: rule.Match{"tenant": {"acme"}}, Limit: 0}}
	var explaining sync.WaitGroup
	for _, s := range []*testServer{withoutWorker, withWorker} {
		explaining.Go(func() { expectEqual(t, "Allowed", must(s.view().Explain(t.Context(), acme)).Decision.Allowed, false) })
	}
	testenv.WaitUntil(t, "the command is in the log", func() bool {
		isLogged := false
		testenv.RequireNoError(t, db.ScanFleetLog(t.Context(), 0, 1<<60, "", func(entry store.LogEntry) error {
			isLogged = isLogged || strings.Contains(entry.Body, `"min_revision":2`)
			return nil
		}))
		return isLogged
	})
	withWorker.publish(blocked)
	withoutWorker.publish(blocked)
	explaining.Wait()
}

func TestHub_KilledWorkerIsLostOnEveryServer(t *testing.T) {
	markSlow(t)
	db := openSQLite(t)
	own := startServer(t, db)
	other := startServer(t, db)
	startProcess := func(address string) *testenv.Process {
		return testenv.Start(t, testenv.BuildBinary(t, "limiterd"), "--standalone", "--server", own.url, "--token", "worker-token-of-a-test", "--listen", address, "--data", t.TempDir())
	}
	waitForWorkers := func(connectedCount, lostCount int) {
		t.Helper()
		for _, s := range []*testServer{own, other} {
			testenv.WaitUntil(t, fmt.Sprintf("%d workers are connected and %d lost", connectedCount, lostCount), func() bool {
				return len(s.view().ListWorkers()) == connectedCount && len(s.view().ListLostWorkers()) == lostCount
			})
		}
	}
	address := testenv.ReserveAddr(t)
	killed := startProcess(address)
	terminated := startProcess(testenv.ReserveAddr(t))
	waitForWorkers(2, 0)
	terminated.Signal(syscall.SIGTERM)
	waitForWorkers(1, 0)
	id := own.view().ListWorkers()[0].ID
	killed.Kill()
	waitForWorkers(0, 1)
	if lost := other.view().ListLostWorkers()[0]; lost.ID != id || lost.Lost.IsZero() {
		t.Errorf("lost worker = %+v, expected id %s and a time", lost, id)
	}
	startProcess(address)
	waitForWorkers(1, 0)
}

func TestHub_StalledWorkerDelaysNoOther(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t))
	stalled := s.connectScripted("stalled", time.Now())
	w := s.startWorker()
	const lastRevision = 12 // enough megabytes to fill the socket's buffers
	for revision := int64(2); revision <= lastRevision; revision++ {
		r := newTenantRule("plan", revision)
		for i := range 2000 {
			r.Overrides = append(r.Overrides, rule.Override{Match: rule.Match{"tenant": {fmt.Sprint(revision, "-", i)}}, Reason: strings.Repeat("x", 450)})
		}
		s.publish(r)
		stalled.send(protocol.WorkerMessage{})
		s.waitForRollout(revision, 1)
	}
	rollout := s.view().GetRollout(lastRevision)
	expectEqual(t, "rollout", rollout.String(), "revision 12 is live on 1 of 2 workers")
	expectEqual(t, "worker behind", rollout.Behind[0].ID, "stalled")
	expectEqual(t, "revision", w.Revision(), lastRevision)
	reached, err := s.hub.Load().Reset(t.Context(), "plan", acme)
	expectErrorIs(t, err, workers.ErrPartial)
	expectEqual(t, "reset", reached, model.Reached{Workers: 1, Missed: 1})
}

func TestHub_PublishesLowerRevisionAfterRestore(t *testing.T) {
	t.Parallel()
	s := startServer(t, openSQLite(t))
	w := s.startWorker()
	for i, revision := range []int64{9, 4, 4} {
		limit := int64(i) + 1
		s.hub.Load().Publish(newRuleSet(revision, newTenantRule("plan", limit)))
		testenv.WaitUntil(t, "the limit has changed", func() bool {
			return must(w.Check(t.Context(), limiter.Request{Tenant: "acme", Peek: true})).Limit == limit && w.Revision() == revision
		})
	}
}

func TestHub_LaggingServerRejectsWorkerThatIsAhead(t *testing.T) {
	t.Parallel()
	db := openSQLite(t)
	s := startServer(t, db)
	receivesRules := func(workerRevision int64) bool {
		conn := must(protocol.Dial(t.Context(), nil, s.url, ""))
		defer conn.Close()
		hello := protocol.WorkerMessage{Hello: &protocol.Hello{RunID: "run"}, Ack: &protocol.Ack{Revision: workerRevision}}
		var message protocol.ServerMessage
		return conn.Write(hello) == nil && conn.Read(&message) == nil && message.Update != nil
	}
	expectEqual(t, "served after a restore", receivesRules(2), true)
	commitRevisions(t, db, 2)
	expectEqual(t, "served by a lagging server", receivesRules(2), false)
	_ = db.Close()
	expectEqual(t, "served at revisions 2, 1 and 0 without a database", []bool{receivesRules(2), receivesRules(1), receivesRules(0)}, []bool{false, true, true})
}

func TestHub_ReportSentToTwoServersIsStoredOnce(t *testing.T) {
	markSlow(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		a := startServer(t, open())
		b := startServer(t, open())
		now := time.Now()
		var sending sync.WaitGroup
		for _, w := range []*scriptedWorker{a.connectScripted("run", now), b.connectScripted("run", now)} {
			sending.Go(func() {
				for i := range int64(5) {
					w.sendReport(i+1, newCounts(now, "plan", protocol.Allowed, 10), newUsageRow(now, "acme", 7))
				}
			})
		}
		sending.Wait()
		expectEqual(t, "usage", a.sumCostsByTenant(), map[string]int64{"acme": 35})
		b.waitForCounts(model.Counts{Allowed: 50})
	})
}

func TestHub_CountsSurviveServerDatabaseAndWorkerRestarts(t *testing.T) {
	markSlow(t)
	postgres := testenv.StartPostgres(t)
	db := storetest.Open(t, postgres.URL)
	plan := newTenantRule("plan", 1e12)
	s := startServer(t, db, plan)
	dataDir := t.TempDir()
	steady := s.startWorker()
	restarted := s.startWorkerWith(limiter.Config{}, dataDir)
	var allowedCount int64
	// sendTraffic lasts over a second, so that it spans a report.
	sendTraffic := func() {
		request := limiter.Request{Tenant: "acme", Cost: 3}
		for range 120 {
			allowedCount += steady.check(5, request) + restarted.check(2, request)
			time.Sleep(10 * time.Millisecond)
		}
	}
	sendTraffic()
	postgres.Stop()
	sendTraffic()
	s.stop()
	sendTraffic()
	restarted.close()
	restarted = s.startWorkerWith(limiter.Config{}, dataDir)
	postgres.Start()
	sendTraffic()
	s.start(db, plan)
	sendTraffic()
	s.stop()
	s.start(db, plan)
	sendTraffic()
	s.waitForCounts(model.Counts{Allowed: allowedCount})
	testenv.WaitUntil(t, "the backlogs are empty", func() bool { return steady.agent.Backlog()+restarted.agent.Backlog() == 0 })
	expectEqual(t, "usage", s.sumCostsByTenant(), map[string]int64{"acme": 3 * allowedCount})
}

func TestHub_CorrectsWorkerClockSkew(t *testing.T) {
	t.Parallel()
	s := startServer(t, openSQLite(t))
	workerClock := time.Now().Add(-time.Hour)
	s.connectScripted("skewed", workerClock).sendReport(1, newCounts(workerClock, "plan", protocol.Allowed, 4), newUsageRow(workerClock, "acme", 4))
	s.waitForCounts(model.Counts{Allowed: 4})
	row := must(s.view().GetUsage(t.Context(), model.UsageQuery{})).Usage[0]
	expectEqual(t, "Hour", row.Hour.Unix(), workerClock.Add(time.Hour).Truncate(time.Hour).Unix())
	if offset := s.view().ListWorkers()[0].ClockOffsetSeconds; offset > -3600 || offset < -3660 {
		t.Errorf("ClockOffsetSeconds = %d, expected -3600 less the connection's delay", offset)
	}
}

func TestHub_SharesAndSheddingReachStats(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t), rule.Rule{
		ID: "capacity", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Limit: 100, Window: "1s",
		Share: &rule.Share{By: "tenant", Weights: map[string]float64{"acme": 3}},
	})
	w := s.startWorker()
	var stats model.Stats
	acmeIndex := -1
	testenv.WaitUntil(t, "shares and shed requests are reported", func() bool {
		w.check(30, acme)
		w.check(30, limiter.Request{Tenant: "initech"})
		w.check(30, limiter.Request{Tenant: "batch", Priority: rule.Low})
		stats = s.getStats(model.Live)
		acmeIndex = slices.IndexFunc(stats.Shares, func(share model.TenantShare) bool { return share.Tenant == "acme" && share.Share > 0 })
		return stats.ByPriority[rule.Low].Shed > 0 && acmeIndex >= 0
	})
	expectEqual(t, "Shed", stats.Shed, stats.ByReason[limiter.Shed]+stats.ByReason[limiter.OverShare])
	expectEqual(t, "Weight", stats.Shares[acmeIndex].Weight, 3)
}
