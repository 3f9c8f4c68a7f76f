package counting

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

// meteredRules admit every check of these tests, and bill it.
const meteredRules = ` [{id: metered, scope: tenant, limit: 1000000, window: month, algorithm: fixed_window}]`

// startSingleWorker runs a server and one worker with default flags.
func startSingleWorker(t *testing.T, redis *testenv.RedisServer, rulesYAML string) (cluster *testcluster.Cluster, server, worker *testcluster.Node) {
	t.Helper()
	cluster = testcluster.New(t)
	server = cluster.AddServer(testenv.CreateDatabase(t))
	worker = cluster.AddWorker(server.Addr, redis.URL)
	cluster.SetRules(rulesYAML)
	return cluster, server, worker
}

// admittedBatch is a batch of checks, and when its reply arrived.
type admittedBatch struct {
	checks    []limiter.Request
	repliedAt time.Time
}

// sendTenantTraffic sends batches that cycle through tenantCount tenants, for at least duration and two cycles.
func sendTenantTraffic(t *testing.T, worker *testcluster.Node, tenantCount int, duration time.Duration) (batches []admittedBatch) {
	t.Helper()
	const batchSize, batchInterval = 50, 5 * time.Millisecond // at most 10,000 checks per second
	ticker := time.NewTicker(batchInterval)
	defer ticker.Stop()
	deadline := time.Now().Add(duration)
	for sentCount := 0; sentCount < 2*tenantCount || time.Now().Before(deadline); sentCount += batchSize {
		<-ticker.C
		checks := make([]limiter.Request, batchSize)
		for i := range checks {
			checks[i].Tenant = fmt.Sprint("tenant-", (sentCount+i)%tenantCount)
		}
		reply, err := worker.Call(http.MethodPost, "/check/batch", map[string]any{"checks": checks})
		if err != nil || strings.Contains(string(reply), `"allowed":false`) {
			t.Fatalf("batch reply = %.200s, %v, expected only admissions", reply, err)
		}
		batches = append(batches, admittedBatch{checks, time.Now()})
	}
	return batches
}

// readFinalUsage returns the cost per tenant once the server has stored everything that worker holds.
func readFinalUsage(t *testing.T, server, worker *testcluster.Node) map[string]int {
	t.Helper()
	const marker = "last tenant"
	testenv.WaitUntil(t, "the backlog is stored", func() bool { return worker.ReadMetric("weir_report_backlog_rows") == 0 })
	testcluster.SendBurst(t, []*testcluster.Node{worker}, 1, limiter.Request{Tenant: marker})
	type usagePage struct {
		Usage []struct {
			Tenant string
			Cost   int
		}
	}
	testenv.WaitUntil(t, "the last check is billed", func() bool {
		return len(testcluster.GetJSON[usagePage](server, "/usage?tenant=last+tenant").Usage) > 0
	})
	costs := map[string]int{}
	for _, row := range testcluster.GetJSON[usagePage](server, "/usage?by=total&limit=100000").Usage {
		costs[row.Tenant] += row.Cost
	}
	delete(costs, marker)
	return costs
}

func TestBilling_KillLosesAtMostOneSecond(t *testing.T) {
	for _, test := range []struct {
		name         string
		tenantCount  int
		duration     time.Duration
		isServerDown bool
	}{
		{"20000 tenants", 20_000, 8 * time.Second, false},
		{"20000 tenants in an outage", 20_000, 4 * time.Second, true},
		{"one tenant in an outage", 1, 18 * time.Second, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			_, server, worker := startSingleWorker(t, testenv.StartRedis(t), meteredRules)
			if test.isServerDown {
				server.Kill()
			}
			batches := sendTenantTraffic(t, worker, test.tenantCount, test.duration)
			killedAt := time.Now()
			worker.Kill()
			if test.isServerDown {
				worker.Start() // a second crash, right after the journal was replayed
				worker.Kill()
				server.Start()
			}
			worker.Start()

			minCosts := map[string]int{}
			maxCosts := map[string]int{}
			for _, batch := range batches {
				for _, check := range batch.checks {
					maxCosts[check.Tenant]++
					if killedAt.Sub(batch.repliedAt) > time.Second {
						minCosts[check.Tenant]++
					}
				}
			}
			billed := readFinalUsage(t, server, worker)
			var admittedSum, billedSum int
			for tenant, maxCost := range maxCosts {
				if billed[tenant] < minCosts[tenant] || billed[tenant] > maxCost {
					t.Fatalf("%s: billed = %d, expected %d to %d", tenant, billed[tenant], minCosts[tenant], maxCost)
				}
				admittedSum += maxCost
				billedSum += billed[tenant]
			}
			t.Logf("billed %d of %d admitted checks", billedSum, admittedSum)
		})
	}
}

func TestBilling_KillBeforeAcknowledgementBillsOnce(t *testing.T) {
	const checkCount = 300
	cluster := testcluster.New(t)
	server := cluster.AddServer(testenv.CreateDatabase(t))
	worker := cluster.AddWorker(server.Addr, testenv.StartRedis(t).URL)
	cluster.SetRules(meteredRules)

	// The frozen server's socket buffers the report, which the server stores after the worker has died.
	resume := server.Freeze()
	testcluster.SendBurst(t, cluster.Workers, checkCount, limiter.Request{Tenant: "acme"})
	time.Sleep(2 * time.Second) // the worker journals within a second, and reports as the next second ends
	worker.Kill()
	resume()
	worker.Start()
	if billed := readFinalUsage(t, server, worker)["acme"]; billed != checkCount {
		t.Errorf("billed = %d, expected %d", billed, checkCount)
	}
}

func TestDataDirectory_SecondWorkerRefusesToStart(t *testing.T) {
	_, _, worker := startSingleWorker(t, testenv.StartRedis(t), meteredRules)
	dataDirectory := worker.Args[slices.Index(worker.Args, "--data")+1]
	second := testenv.Start(t, worker.Executable, slices.Concat(worker.Args, []string{"--token", "any", "--listen", testenv.ReserveAddr(t)})...)
	err := second.Wait()
	if expected := "another worker is using " + dataDirectory; err == nil || !strings.Contains(second.Output(), expected) {
		t.Errorf("exit = %v, output = %q, expected a failure with %q", err, second.Output(), expected)
	}
}
