package counting

import (
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// startCluster runs a server and three workers that enforce quotas.
func startCluster(t *testing.T, redisURL string, quotas []testcluster.Quota, workerFlags ...string) *testcluster.Cluster {
	t.Helper()
	cluster := testcluster.New(t)
	server := cluster.AddServer(testenv.CreateDatabase(t))
	for range 3 {
		cluster.AddWorker(server.Addr, redisURL, workerFlags...)
	}
	cluster.SetRules(testcluster.FormatQuotas(quotas))
	return cluster
}

// exhaustQuotas sends each quota a burst of six times its limit, which must admit the limit and at most 5% more.
func exhaustQuotas(t *testing.T, cluster *testcluster.Cluster, quotas []testcluster.Quota) {
	t.Helper()
	for _, quota := range quotas {
		burst := testcluster.SendBurst(t, cluster.Workers, 6*quota.Limit, quota.NewRequest("acme"))
		if maxAdmitted := quota.Limit * 105 / 100; burst.Admitted < quota.Limit || burst.Admitted > maxAdmitted {
			t.Errorf("%s: admitted = %d (%d degraded), expected %d to %d", quota, burst.Admitted, burst.Degraded, quota.Limit, maxAdmitted)
		}
	}
}
