//go:build !race

// The latency proxy runs in the test's process, beside the 200 clients of a burst. Under the race detector it stalls
// for over 100 ms, which is an outage and not the latency under test.

package counting

import (
	"fmt"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// runBursts calls exhaustQuotas on a new cluster for each round trip to Redis.
func runBursts(t *testing.T, roundTrips []time.Duration, workerFlags ...string) {
	quotas := testcluster.ListQuotas(100)
	for _, roundTrip := range roundTrips {
		t.Run(fmt.Sprint(roundTrip), func(t *testing.T) {
			redisURL := testenv.StartRedis(t).StartLatencyProxy(roundTrip)
			exhaustQuotas(t, startCluster(t, redisURL, quotas, workerFlags...), quotas)
		})
	}
}

func TestBurst_SlowStoreKeepsLimit(t *testing.T) {
	runBursts(t, []time.Duration{0, 8 * time.Millisecond, 20 * time.Millisecond})
}

// With these timeouts no check fails open, so any excess comes from budget granted while operations are in flight.
func TestBurst_CountsOperationsInFlight(t *testing.T) {
	runBursts(t, []time.Duration{8 * time.Millisecond, 20 * time.Millisecond}, "--store-timeout", "2s", "--strict-timeout", "2s")
}

func TestNewWorker_AdmitsNothingOnExhaustedQuota(t *testing.T) {
	quotas := testcluster.ListQuotas(100)
	redisURL := testenv.StartRedis(t).StartLatencyProxy(20 * time.Millisecond)
	cluster := startCluster(t, redisURL, quotas)
	exhaustQuotas(t, cluster, quotas)
	serverAddr := cluster.Servers[0].Addr
	workers := []*testcluster.Node{cluster.AddWorker(serverAddr, redisURL), cluster.AddWorker(serverAddr, redisURL)}
	for _, quota := range quotas {
		if burst := testcluster.SendBurst(t, workers, 200, quota.NewRequest("acme")); burst.Admitted != 0 {
			t.Errorf("%s: admitted = %d (%d degraded), expected 0", quota, burst.Admitted, burst.Degraded)
		}
	}
}
