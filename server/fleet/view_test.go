package fleet

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/traffic"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

var standardRanges = []time.Duration{model.Live, model.Hour, model.Day, model.Week, model.Month}

func (s *testServer) getTop(last time.Duration, ruleID string) model.Top {
	return must(s.view().GetTop(s.t.Context(), last, ruleID, 10))
}

func describeRefusals(hitters []model.HeavyHitter) (descriptions []string) {
	for _, hitter := range hitters {
		descriptions = append(descriptions, fmt.Sprint(hitter.Name, " ", hitter.Refused))
	}
	return descriptions
}

func TestView_EveryServerShowsAllWorkers(t *testing.T) {
	markSlow(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		trial := newTenantRule("trial", 2)
		trial.Action = rule.Shadow
		rules := []rule.Rule{newTenantRule("plan", 10), trial}
		a := startServer(t, open(), rules...)
		b := startServer(t, open(), rules...)
		onA := a.startWorker()
		onB := b.startWorker()
		onA.check(25, limiter.Request{Tenant: "acme", Key: "sk_0123456789abcdef", IP: "2001:db8::1", Priority: rule.Low})
		onB.check(13, limiter.Request{Tenant: "initech"})
		onB.check(1, limiter.Request{})
		onB.agent.ObserveLatency(time.Millisecond)
		for _, s := range []*testServer{a, b} {
			s.waitForCounts(model.Counts{Allowed: 21, Refused: 18, WouldRefuse: 34})
			s.waitForRollout(1, 2)
			stats := s.getStats(model.Live)
			expectEqual(t, "ByScope[tenant]", stats.ByScope[rule.ScopeTenant], model.Counts{Allowed: 20, Refused: 18})
			expectEqual(t, "ByPriority[low]", stats.ByPriority[rule.Low], model.Counts{Allowed: 10, Refused: 15})
			expectEqual(t, "ByRule[trial]", stats.ByRule["trial"], model.Counts{Allowed: 4, WouldRefuse: 34})
			expectEqual(t, "ByReason[limit]", stats.ByReason[limiter.OverLimit], 18)
			testenv.WaitUntil(t, "the samples have arrived", func() bool { return len(s.view().ListDecisions(model.Filter{Outcome: "refused"}, 100).Decisions) == 18 })
			for _, last := range standardRanges {
				top := s.getTop(last, "")
				expectEqual(t, "top lists", describeRefusals(slices.Concat(top.Tenants, top.Keys, top.Addresses)), []string{"acme 15", "initech 3", "sk…ef 15", "2001:db8::/64 15"})
			}
			expectEqual(t, "the trial's subjects", describeRefusals(s.getTop(model.Live, "trial").Subjects), []string{"acme 23", "initech 11"})
			list := s.view().ListDecisions(model.Filter{Tenant: "initech", Outcome: "refused"}, 100)
			expectEqual(t, "decision count", len(list.Decisions), 3)
			expectEqual(t, "Worker", list.Decisions[0].Worker, onB.agent.WorkerID())
			expectEqual(t, "Sampled, Truncated and Expired", []bool{list.Sampled, list.Truncated, list.Expired}, []bool{false, false, false})
			testenv.WaitUntil(t, "the usage is stored", func() bool { return len(s.sumCostsByTenant()) == 2 })
			expectEqual(t, "usage", s.sumCostsByTenant(), map[string]int64{"acme": 12, "initech": 12})
			testenv.WaitUntil(t, "the latency is reported", func() bool {
				return must(s.view().GetSeries(t.Context(), model.Live, "")).Total.P50.Round(time.Millisecond) == time.Millisecond
			})
		}
		b.stop()
		testenv.WaitUntil(t, "the stopped server's worker is unlisted", func() bool { return len(a.view().ListWorkers()) == 1 })
		expectEqual(t, "lost worker count", len(a.view().ListLostWorkers()), 0)
	})
}

// One age is just outside each range, where a coarser bucket would still include it.
func TestView_EveryRangeAgreesAfterRestart(t *testing.T) {
	markSlow(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		s := startServer(t, open())
		now := time.Now()
		expectEqual(t, "HasTraffic", must(s.view().HasTraffic(t.Context())), false)
		var counts []protocol.Count
		var samples []protocol.Sample
		for i, age := range []time.Duration{10 * time.Second, model.Live + 3*time.Second, model.Hour + time.Minute, model.Day + 15*time.Minute, model.Week + 2*time.Hour, 40 * model.Day} {
			at := now.Add(-age)
			counts = slices.Concat(counts, newCounts(at, "plan", "limit", 1<<i), newCounts(at, "other", protocol.Allowed, 100))
			samples = append(samples, protocol.Sample{At: at, Rule: "plan", Outcome: "limit", Weight: float64(int(1) << i), Request: acme})
		}
		w := s.connectScripted("run", now)
		w.send(protocol.WorkerMessage{StatusReport: &protocol.StatusReport{DelayedSamples: samples}})
		w.sendReport(1, counts)
		testenv.WaitUntil(t, "late counts are rolled up", func() bool { return s.getStats(model.Month).Refused == 31 })
		s.stop()
		s.start(open())
		hub := s.hub.Load()
		testenv.RequireNoError(t, hub.pruneHistory(t.Context()))
		for i, last := range standardRanges {
			expected := model.Counts{Allowed: 100 * int64(i+1), Refused: 2<<i - 1}
			stats := s.getStats(last)
			series := must(s.view().GetSeries(t.Context(), last, ""))
			var pointSum, sparklineSum int64
			for _, point := range series.Points {
				pointSum += point.RefusedByScope[rule.ScopeTenant]
			}
			for _, counts := range must(s.view().GetSparklines(t.Context(), last, []string{"plan", "idle"}))["plan"] {
				sparklineSum += counts.Refused + counts.Allowed
			}
			expectEqual(t, last.String()+" stats and series totals", []model.Counts{stats.Counts, series.Total.Counts}, []model.Counts{expected, expected})
			expectEqual(t, last.String()+" refusals by rule, points and top list",
				[]int64{stats.ByRule["plan"].Refused, pointSum, s.getTop(last, "").Tenants[0].Refused}, slices.Repeat([]int64{expected.Refused}, 3))
			// A live sparkline starts at a multiple of five seconds, which may include the second age.
			if last != model.Live {
				expectEqual(t, last.String()+" sparkline", sparklineSum, expected.Refused)
			}
			expectEqual(t, "series length", time.Duration(len(series.Points))*series.Step, last)
		}
		expectEqual(t, "Expired", s.view().ListDecisions(model.Filter{}, 100).Expired, true)
		for step, oldest := range traffic.ComputeRetention(now).Counts {
			testenv.RequireNoError(t, hub.store.ScanFleetTotals(t.Context(), store.Span{Step: step, To: oldest}, func(key store.CountKey, _ int64) {
				t.Errorf("bucket %+v exists, expected it to be pruned", key)
			}))
		}
	})
}

func TestView_TopListIncludesRefusalsDuringServerOutage(t *testing.T) {
	markSlow(t)
	db := openSQLite(t)
	plan := newTenantRule("plan", 10)
	s := startServer(t, db, plan)
	w := s.startWorker()
	s.stop()
	testenv.WaitUntil(t, "the worker is disconnected", func() bool { return !w.agent.Connected() })
	w.check(50, acme)
	testenv.WaitUntil(t, "the worker has collected the decisions", func() bool { return w.agent.Backlog() > 0 })
	s.start(db, plan)
	s.waitForCounts(model.Counts{Allowed: 10, Refused: 40})
	testenv.WaitUntil(t, "the samples have arrived", func() bool { return len(s.view().ListDecisions(model.Filter{}, 100).Decisions) == 50 })
	expectEqual(t, "tenants", describeRefusals(s.getTop(model.Live, "").Tenants), []string{"acme 40"})
}

// Two workers report the same second in different flushes, and the log is gone before the next server starts.
func TestView_HourSeriesKeepsPeaks(t *testing.T) {
	markSlow(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		db := open()
		s := startServer(t, db)
		now := time.Now()
		minute := now.Add(-20 * time.Minute).Truncate(time.Minute)
		s.connectScripted("one", now).sendReport(1, slices.Concat(newCounts(minute, "plan", protocol.Allowed, 600), newCounts(minute.Add(time.Second), "plan", "limit", 70)))
		s.connectScripted("two", now).sendReport(1, slices.Concat(newCounts(minute, "plan", protocol.Allowed, 400), newCounts(minute, "plan", "limit", 5)))
		testenv.WaitUntil(t, "the counts are rolled up", func() bool { return s.getStats(model.Hour).Allowed == 1000 })
		s.stop()
		must(db.RollUpFleetLog(t.Context(), "", now.Add(time.Hour).Unix(), func([]store.LogEntry) store.Rollup { return store.Rollup{} }))
		s.start(db)
		for _, ruleID := range []string{"", "plan"} {
			series := must(s.view().GetSeries(t.Context(), model.Hour, ruleID))
			index := slices.IndexFunc(series.Points, func(p model.Point) bool { return p.At.Equal(minute) })
			expectEqual(t, "HasPeaks", series.HasPeaks, true)
			expectEqual(t, "Peak", series.Points[index].Peak, model.Peak{Checks: 1005, Allowed: 1000, Refused: 70})
		}
	})
}

func (s *testServer) subscribe(query string) *websocket.Conn {
	socket, _, err := websocket.Dial(s.t.Context(), s.url+"/stream?"+query, nil)
	testenv.RequireNoError(s.t, err)
	socket.SetReadLimit(-1)
	s.t.Cleanup(func() { _ = socket.CloseNow() })
	return socket
}

func TestView_StreamCountsEachDecisionOnceAndFilters(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t), rule.Rule{ID: "all", Scope: rule.ScopeGlobal, Limit: 1000, Window: "30d"}, newTenantRule("plan", 4))
	w := s.startWorker()
	for range 50 {
		s.subscribe("") // never read
	}
	type totals struct{ allowed, refused, decisions int64 }
	expectations := map[*websocket.Conn]totals{
		s.subscribe(""):                           {7, 6, 13},
		s.subscribe("outcome=Refused"):            {0, 6, 6},
		s.subscribe("rule=all"):                   {7, 0, 7},
		s.subscribe("priority=low"):               {3, 0, 3},
		s.subscribe("ip=2001:db8::2&endpoint=/a"): {7, 6, 10},
	}
	w.check(10, limiter.Request{Tenant: "acme", IP: "2001:db8::1", Endpoint: "/a/b"})
	w.check(3, limiter.Request{Tenant: "initech", Priority: rule.Low})
	for socket, expected := range expectations {
		var actual totals
		for frameCount := 0; actual != expected; frameCount++ {
			var frame model.Frame
			testenv.RequireNoError(t, wsjson.Read(t.Context(), socket, &frame))
			if frame.Sampled || frameCount == 20 {
				t.Fatalf("totals = %+v and Sampled = %t after %d frames, expected %+v and false", actual, frame.Sampled, frameCount, expected)
			}
			actual = totals{actual.allowed + frame.Allowed, actual.refused + frame.Refused, actual.decisions + int64(len(frame.Decisions))}
		}
	}
	if _, response, err := websocket.Dial(t.Context(), s.url+"/stream?scope=planet", nil); err == nil || response.StatusCode != http.StatusBadRequest {
		t.Errorf("error for an invalid filter = %v, expected status 400", err)
	}
}
