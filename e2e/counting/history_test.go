package counting

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/server/model"
)

// embeddedWorker is a worker's engine and agent in the test's process, which HTTP could not load as much.
type embeddedWorker struct {
	t      *testing.T
	engine *limiter.Limiter
	agent  *push.Agent
}

func startEmbeddedWorker(t *testing.T, server *testcluster.Node) embeddedWorker {
	agent, err := push.NewAgent(push.Config{Server: "http://" + server.Addr, Token: testcluster.WorkerToken, DataDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	testenv.RequireNoError(t, err)
	engine := limiter.New(limiter.Config{Observer: agent})
	agent.Start(engine)
	t.Cleanup(func() {
		_ = agent.Close(context.Background())
		_ = engine.Close(context.Background())
	})
	testenv.WaitUntil(t, "the worker has rules", engine.Ready)
	return embeddedWorker{t, engine, agent}
}

func (w embeddedWorker) sendCheck(request limiter.Request) {
	_, err := w.engine.Check(w.t.Context(), request)
	testenv.RequireNoError(w.t, err)
}

// waitUntilStored waits until the server has checkCount decisions, and workers have nothing left to send.
func waitUntilStored(t *testing.T, server *testcluster.Node, checkCount int64, workers ...embeddedWorker) (stats model.Stats) {
	testenv.WaitUntil(t, "every report is stored", func() bool {
		stats = testcluster.GetJSON[model.Stats](server, "/stats?last=1h")
		return stats.Allowed+stats.Refused == checkCount && !slices.ContainsFunc(workers, func(w embeddedWorker) bool { return w.agent.Backlog() > 0 })
	})
	return stats
}

func TestRefusals_RareTenantsSurviveFloodAndServerRestart(t *testing.T) {
	// Each tenant is refused once amid checksPerTenant checks, paced to 50,000 per second if the machine allows.
	const tenantCount, checksPerTenant, tenantInterval = 1000, 200, 4 * time.Millisecond
	cluster := testcluster.New(t)
	server := cluster.AddServer(testenv.StartPostgres(t).URL)
	cluster.SetRules(` [{id: closed, scope: ip, match: {endpoint: /closed}, limit: 0, window: 1m}]`)
	worker := startEmbeddedWorker(t, server)
	start := time.Now()
	address := netip.MustParseAddr("10.0.0.0")
	var refusedAt [tenantCount]time.Time
	for i := range tenantCount {
		for j := range checksPerTenant - 1 {
			address = address.Next()
			worker.sendCheck(limiter.Request{IP: address.String(), Endpoint: []string{"/closed", "/open"}[j%2]})
		}
		worker.sendCheck(limiter.Request{Tenant: fmt.Sprint("tenant-", i), IP: "192.0.2.1", Endpoint: "/closed"})
		refusedAt[i] = time.Now().UTC()
		if i == tenantCount/2 {
			server.Kill()
		}
		time.Sleep(time.Until(start.Add(time.Duration(i) * tenantInterval)))
	}
	t.Logf("sent %.0f checks per second", tenantCount*checksPerTenant/time.Since(start).Seconds())
	server.Start()
	stats := waitUntilStored(t, server, tenantCount*checksPerTenant, worker)

	for i, at := range refusedAt {
		// A refusal is filed under the second in which its collection began.
		query := fmt.Sprintf("/refusals?tenant=tenant-%d&from=%s&to=%s", i, at.Add(-30*time.Second).Format(time.RFC3339), at.Add(time.Second).Format(time.RFC3339))
		page := testcluster.GetJSON[model.RefusalPage](server, query)
		if len(page.Refusals) != 1 || page.Refusals[0].Count != 1 || page.Refusals[0].Example == nil || !page.Complete {
			t.Fatalf("GET %s = %+v, expected one refusal with an example, and complete", query, page)
		}
	}
	var refusalCount int64
	rowCount := 0
	for page := (model.RefusalPage{More: true}); page.More; rowCount += len(page.Refusals) {
		page = testcluster.GetJSON[model.RefusalPage](server, fmt.Sprint("/refusals?offset=", rowCount))
		for _, refusal := range page.Refusals {
			refusalCount += refusal.Count
		}
		if page.Complete {
			t.Error("the list of all subjects is complete, expected it to be marked as summed")
		}
	}
	t.Logf("%d refusals in %d rows", refusalCount, rowCount)
	if refusalCount != stats.Refused {
		t.Errorf("the history has %d refusals, expected the %d of /stats", refusalCount, stats.Refused)
	}
}

func TestDemand_ThreeWorkersAreWithinTenPercentOfReplay(t *testing.T) {
	const subjectCount, checkCount, limit = 100_000, 300_000, 300
	cluster := testcluster.New(t)
	server := cluster.AddServer(testenv.StartPostgres(t).URL)
	cluster.SetRules(` [{id: plan, scope: user, limit: 1000, window: month, algorithm: fixed_window}]`)
	workers := []embeddedWorker{startEmbeddedWorker(t, server), startEmbeddedWorker(t, server), startEmbeddedWorker(t, server)}
	random := rand.New(rand.NewPCG(1, 2))
	zipf := rand.NewZipf(random, 1.1, 1, subjectCount-1)
	totals := map[uint64]int64{}
	admitted := map[uint64]int64{}
	var refused model.PredictedRefusals
	for range checkCount {
		subject := zipf.Uint64()
		// Costs vary, so that the next whole number above a percentile is less than 10% away.
		cost := 10 + random.Int64N(10)
		totals[subject] += cost
		if admitted[subject]+cost <= limit {
			admitted[subject] += cost
		} else {
			refused.Requests++
		}
		workers[random.IntN(len(workers))].sendCheck(limiter.Request{User: fmt.Sprint("user-", subject), Cost: cost})
	}
	// The workers report their remaining demand with the first second that has no check.
	var actual model.Demand
	waitUntilStored(t, server, checkCount, workers...)
	testenv.WaitUntil(t, "the busiest subject's demand is complete", func() bool {
		actual = testcluster.GetJSON[model.Demand](server, fmt.Sprint("/rules/plan/demand?limit=", limit))
		return actual.Peak.Max == totals[0]
	})
	waitUntilStored(t, server, checkCount, workers...)
	actual = testcluster.GetJSON[model.Demand](server, fmt.Sprint("/rules/plan/demand?limit=", limit))

	peaks := slices.Sorted(maps.Values(totals))
	for _, peak := range peaks {
		refused.Subjects += min(max(peak-limit, 0), 1)
	}
	for name, pair := range map[string][2]int64{
		"subjects": {actual.Subjects, int64(len(peaks))}, "p50": {actual.Peak.P50, peaks[len(peaks)/2]},
		"p90": {actual.Peak.P90, peaks[len(peaks)*9/10]}, "p99": {actual.Peak.P99, peaks[len(peaks)*99/100]},
		"refused requests": {actual.WouldRefuse.Requests, refused.Requests}, "refused subjects": {actual.WouldRefuse.Subjects, refused.Subjects},
	} {
		t.Logf("%s = %d, exactly %d", name, pair[0], pair[1])
		if math.Abs(float64(pair[0])/float64(pair[1])-1) > 0.1 {
			t.Errorf("%s = %d, expected within 10%% of %d", name, pair[0], pair[1])
		}
	}
}
