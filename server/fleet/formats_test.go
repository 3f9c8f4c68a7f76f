package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

func readFixture(name string) string {
	return string(must(os.ReadFile("testdata/" + name + ".v1.json")))
}

func TestHub_ReadsVersionOneOfEachStoredForm(t *testing.T) {
	const at = 1798761600
	ctx := t.Context()
	db := openSQLite(t)
	bucket := store.Bucket{Step: 900, Series: "plan", At: at}
	must(db.RollUpFleetLog(ctx, "", 0, func([]store.LogEntry) store.Rollup {
		return store.Rollup{Tops: map[store.Bucket]func(string) (string, error){bucket: func(string) (string, error) { return readFixture("tops"), nil }}}
	}))
	testenv.RequireNoError(t, db.AppendFleetLog(ctx, time.Now().Unix(), nil, func(map[string]int64) ([]store.LogEntry, error) {
		return []store.LogEntry{
			{Kind: "activity/1", Body: "corrupt"}, {Kind: "later/9", Body: "{}"},
			{Kind: "activity/1", Body: readFixture("activity")}, {Kind: "usage/1", Body: readFixture("usage")},
			{Kind: "presence/1", Body: readFixture("presence"), ServerID: "other"},
		}, nil
	}))
	must(db.SwapAlertSettings(ctx, "", readFixture("alerting")))
	hub := New(Config{Store: db, Logger: discardLogger})
	testenv.RequireNoError(t, hub.syncLog(ctx))

	counts := map[store.CountKey]int64{}
	testenv.RequireNoError(t, db.ScanFleetTotals(ctx, store.Span{Step: 60, From: at, To: at + 60}, func(key store.CountKey, n int64) { counts[key] = n }))
	expectEqual(t, "counts", counts, map[store.CountKey]int64{{Step: 60, Series: "plan", At: at, Class: 226}: 12})
	hour := time.Unix(at, 0).UTC()
	usage := must(hub.View().GetUsage(ctx, model.UsageQuery{From: hour, To: hour.Add(time.Hour)})).Usage
	expectEqual(t, "usage", usage, []model.Usage{{Hour: hour, Tenant: "acme", Rule: "plan", Region: "eu", Cost: 40}})
	expectContains(t, must(db.ListFleetWindows(ctx, at, 10))[0], `"counter":"77"`, `"ends":1798765200`)
	expectContains(t, must(db.ListFleetTops(ctx, store.Span{Step: 900, From: at, To: at + 1}, "plan"))[0], `"name":"acme","allowed":5,"refused":42`)
	expectEqual(t, "worker id", hub.View().ListWorkers()[0].ID, "edge-1")
	expectEqual(t, "share", hub.View().ListShares("")[0].Share, 10)
	var message eventlog.PeerMessage
	testenv.RequireNoError(t, json.Unmarshal([]byte(readFixture("presence")), &message))
	expectEqual(t, "Missed", message.Results[0].Missed, 1)
	expectEqual(t, "ResetRule", message.Commands[0].ResetRule, "plan")
	settings := must(hub.AlertSettings().Get(ctx))
	settings.Warnings = nil
	expectEqual(t, "settings", settings, model.AlertSettings{
		Revision: 1, Webhook: "https://hooks.example.com/…", RefusedPercent: 25, RulePercent: map[string]float64{"login": 80},
		MinChecks: 50, QuotaPercent: 90, Workers: true, ForSeconds: 60,
	})
}

// FuzzWorkerMessage checks that no message from a worker panics a server, or fails the writes that it shares with
// other workers.
func FuzzWorkerMessage(f *testing.F) {
	for message := range bytes.Lines(must(os.ReadFile("../../push/testdata/v1/up.jsonl"))) {
		f.Add(message)
	}
	f.Add([]byte(`{"report":{"run":"\u0000","number":9,"counts":[{"t":-1,"s":"*","c":255,"n":-5}],"usage":[{"hour":-9,"cost":9223372036854775807}]}}`))
	f.Add([]byte(`{"pulse":{"samples":[{"at":"0000-01-01T00:00:00+23:00","weight":1e308,"quota":true,"limit":1}],"busy":[{"demand":1e308}]}}`))
	f.Add([]byte(`{"pulse":{"quotas":[{"rule":"plan","limit":1,"remaining":-9223372036854775808,"request":{"tenant":"\u0000"}}]}}`))
	db := openSQLite(f)
	f.Fuzz(func(t *testing.T, text []byte) {
		var message protocol.WorkerMessage
		if json.Unmarshal(text, &message) != nil {
			return
		}
		s := startServer(t, db, newMonthlyQuota())
		hub := s.hub.Load()
		hub.divider.AddDemands([]eventlog.Demand{{Region: "other"}}) // several regions make the hub use busy counters
		w := s.connectScripted("fuzzed", time.Now())
		message.Exiting = false
		w.send(message)
		w.sendReport(time.Now().UnixNano(), nil)
		s.stop()
		for _, runJob := range []func(context.Context) error{hub.syncLog, hub.compactor.RollUp, hub.storePeaks, hub.evaluateAlerts} {
			testenv.RequireNoError(t, runJob(t.Context()))
		}
		hub.evaluator.ReleaseLease(t.Context())
		expectEqual(t, "job failure count", hub.jobFailureCount.Load(), 0)
		must(json.Marshal(s.getStats(model.Hour)))
		must(json.Marshal(must(s.view().GetUsage(t.Context(), model.UsageQuery{}))))
	})
}
