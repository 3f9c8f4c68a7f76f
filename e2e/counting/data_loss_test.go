package counting

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

var dataLossLogPattern = regexp.MustCompile(`level=WARN.*Redis may have lost data`)

// evictAllKeys makes Redis evict every key that has a TTL, by lowering maxmemory for a moment.
func evictAllKeys(t *testing.T, redis *testenv.RedisServer) {
	redis.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
	redis.Do("CONFIG", "SET", "maxmemory", "1")
	testenv.WaitUntil(t, "Redis is empty", func() bool { return redis.Do("DBSIZE") == "0" })
	redis.Do("CONFIG", "SET", "maxmemory", "0")
	if strings.Contains(redis.Do("INFO", "stats"), "evicted_keys:0") {
		t.Fatal("evicted_keys = 0, expected more")
	}
}

func TestDataLoss_ExhaustedQuotaStaysExhausted(t *testing.T) {
	const limit, maxExcess = 1000, 50
	// Concurrency slots are leases, not usage, and workers do not restore them.
	quotas := slices.DeleteFunc(testcluster.ListQuotas(limit), func(q testcluster.Quota) bool { return q.Algorithm == "concurrency" })
	for name, loseData := range map[string]func(*testing.T, *testenv.RedisServer){
		"restart":  func(_ *testing.T, redis *testenv.RedisServer) { redis.Restart() },
		"flush":    func(_ *testing.T, redis *testenv.RedisServer) { redis.Do("FLUSHALL") },
		"eviction": evictAllKeys,
	} {
		t.Run(name, func(t *testing.T) {
			redis := testenv.StartRedis(t)
			cluster := startCluster(t, redis.URL, quotas)
			for _, quota := range quotas {
				if burst := testcluster.SendBurst(t, cluster.Workers, 2*limit, quota.NewRequest("acme")); burst.Admitted < limit {
					t.Fatalf("%s before the loss: admitted = %d, expected at least %d", quota, burst.Admitted, limit)
				}
			}
			loseData(t, redis)

			excess := make([]int, len(quotas))
			sendBursts := func(workers []*testcluster.Node) {
				for i, quota := range quotas {
					excess[i] += testcluster.SendBurst(t, workers, 200, quota.NewRequest("acme")).Admitted
				}
			}
			// A worker under a flood refuses from its replica and reads Redis twice a second, so the loss
			// can take that long to have an effect.
			for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); {
				sendBursts(cluster.Workers)
			}
			cluster.WaitUntilHealthy()
			sendBursts(cluster.Workers)
			// A new worker has no replicas, so it refuses only if Redis has the counters again.
			sendBursts([]*testcluster.Node{cluster.AddWorker(cluster.Servers[0].Addr, redis.URL)})

			for i, quota := range quotas {
				if excess[i] > maxExcess {
					t.Errorf("%s after the loss: admitted = %d, expected at most %d", quota, excess[i], maxExcess)
				}
			}
			if !slices.ContainsFunc(cluster.Workers, func(w *testcluster.Node) bool { return dataLossLogPattern.MatchString(w.Output()) }) {
				t.Errorf("no worker logged a line that matches %s", dataLossLogPattern)
			}
		})
	}
}
