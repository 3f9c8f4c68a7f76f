package counting

import (
	"syscall"
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// longQuotas has a limit of 1,000 for each algorithm whose usage outlives a request.
var longQuotas = []testcluster.Quota{
	{Algorithm: "fixed_window", Limit: 1000},
	{Algorithm: "sliding_window", Limit: 1000},
	{Algorithm: "token_bucket", Limit: 1000},
	{Algorithm: "gcra", Limit: 1000},
	{Algorithm: "sliding_log", Limit: 1000},
}

func terminateWorker(t *testing.T, worker *testcluster.Node) {
	t.Helper()
	worker.Signal(syscall.SIGTERM)
	testenv.RequireNoError(t, worker.Wait())
}

// expectAdmitted sends 1,000 checks of tenant under each of longQuotas.
func expectAdmitted(t *testing.T, cluster *testcluster.Cluster, tenant string, minAdmitted, maxAdmitted int) {
	t.Helper()
	for _, quota := range longQuotas {
		burst := testcluster.SendBurst(t, cluster.Workers, quota.Limit, quota.NewRequest(tenant))
		if burst.Admitted < minAdmitted || burst.Admitted > maxAdmitted {
			t.Errorf("%s, %s: admitted = %d (%d degraded), expected %d to %d", quota, tenant, burst.Admitted, burst.Degraded, minAdmitted, maxAdmitted)
		}
	}
}

func TestWorkerRestart_KeepsUsageOfRedisOutage(t *testing.T) {
	redis := testenv.StartRedis(t)
	cluster, _, worker := startSingleWorker(t, redis, testcluster.FormatQuotas(longQuotas))
	redis.Freeze()
	expectAdmitted(t, cluster, "exhausted", 1000, 1000)
	for _, quota := range longQuotas {
		testcluster.SendBurst(t, cluster.Workers, 400, quota.NewRequest("partly used"))
	}
	terminateWorker(t, worker)
	redis.Thaw()
	worker.Start()
	cluster.WaitUntilHealthy()
	expectAdmitted(t, cluster, "exhausted", 0, 50)

	// A second start must not report the saved usage again.
	terminateWorker(t, worker)
	worker.Start()
	cluster.WaitUntilHealthy()
	expectAdmitted(t, cluster, "partly used", 600, 650)
}

func TestWorkerRestart_RestoresEmptyRedisFromSavedReplicas(t *testing.T) {
	redis := testenv.StartRedis(t)
	cluster, _, worker := startSingleWorker(t, redis, testcluster.FormatQuotas(longQuotas))
	expectAdmitted(t, cluster, "acme", 1000, 1000)
	terminateWorker(t, worker)
	redis.Do("FLUSHALL")
	worker.Start()
	cluster.WaitUntilHealthy()
	expectAdmitted(t, cluster, "acme", 0, 50)
}
