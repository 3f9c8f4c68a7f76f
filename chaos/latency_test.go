//go:build chaos

package chaos

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// TestRedisLatency_KeepsLimits covers a Redis on the same host, in the same zone, in another zone and in a nearby
// region.
func TestRedisLatency_KeepsLimits(t *testing.T) {
	// On three workers, 100 has a local budget of one request per worker, and 1,000 has a substantial one.
	quotas := testcluster.ListQuotas(100, 1000)
	for _, roundTripMillis := range []int{0, 2, 8, 20} {
		t.Run(fmt.Sprint(roundTripMillis, "ms"), func(t *testing.T) {
			redisURL := testenv.StartRedis(t).StartLatencyProxy(time.Duration(roundTripMillis) * time.Millisecond)
			s := startSystem(t, redisURL, testcluster.FormatQuotas(quotas)+formatSustainedRules(testcluster.Algorithms))
			t.Run("sustained", func(t *testing.T) { s.runSustainedLoad(t, testcluster.Algorithms, 3, routeEvenly) })
			t.Run("burst", func(t *testing.T) {
				s.reportBursts(t, quotas)
				s.reportNewWorkers(t, redisURL, quotas)
			})
		})
	}
}

// reportBursts exhausts each quota of one tenant with a burst of six times the limit.
func (s *system) reportBursts(t *testing.T, quotas []testcluster.Quota) {
	for _, quota := range quotas {
		checkCount := 6 * quota.Limit
		maxAdmitted := quota.Limit * 105 / 100
		burst := testcluster.SendBurst(t, s.Workers, checkCount, quota.NewRequest("acme"))
		report(t, burst.Admitted >= quota.Limit && burst.Admitted <= maxAdmitted, "%-19s admitted %d of %d (%d to %d); %d degraded",
			quota, burst.Admitted, checkCount, quota.Limit, maxAdmitted, burst.Degraded)
	}
}

// reportNewWorkers starts two workers after reportBursts, and sends each 100 simultaneous checks per quota.
func (s *system) reportNewWorkers(t *testing.T, redisURL string, quotas []testcluster.Quota) {
	serverAddr := s.Servers[0].Addr
	workers := []*testcluster.Node{s.addWorker(serverAddr, redisURL), s.addWorker(serverAddr, redisURL)}
	for _, quota := range quotas {
		burst := testcluster.SendBurst(t, workers, 200, quota.NewRequest("acme"))
		report(t, burst.Admitted == 0, "%-19s exhausted: two new workers admitted %d of 200 (none); %d degraded",
			quota, burst.Admitted, burst.Degraded)
	}
}
