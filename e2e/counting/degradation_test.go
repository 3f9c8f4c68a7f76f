package counting

import (
	"net/http"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

var degradedLogPattern = regexp.MustCompile(`level=(WARN|ERROR).*(degraded|failure mode)`)

// Every reply arrives, but after the timeouts, so the circuit breaker stays closed.
func TestDegradation_LateRepliesAreReported(t *testing.T) {
	quota := testcluster.Quota{Algorithm: "sliding_log", Limit: 100_000}
	redisURL := testenv.StartRedis(t).StartLatencyProxy(20 * time.Millisecond)
	cluster := startCluster(t, redisURL, []testcluster.Quota{quota}, "--store-timeout", "2ms", "--strict-timeout", "2ms")
	server, worker := cluster.Servers[0], cluster.Workers[0]
	_, err := server.Call(http.MethodPatch, "/alerts/settings", map[string]int{"for_seconds": 1})
	testenv.RequireNoError(t, err)

	waitUnderLoad := func(description string, condition func() bool) {
		t.Helper()
		testenv.WaitUntil(t, description, func() bool {
			testcluster.SendBurst(t, cluster.Workers[:1], 10, quota.NewRequest("acme"))
			return condition()
		})
	}
	waitUnderLoad("a decision is degraded", func() bool { return worker.ReadMetric("weir_degraded_decisions_total") > 0 })
	waitUnderLoad("weir_degraded is 1", func() bool { return worker.ReadMetric("weir_degraded") == 1 })
	waitUnderLoad("the worker logs the degradation", func() bool { return degradedLogPattern.MatchString(worker.Output()) })
	waitUnderLoad("/workers lists a degraded worker", func() bool {
		workers := testcluster.GetJSON[testcluster.WorkerList](server, "/workers").Workers
		return slices.ContainsFunc(workers, func(w testcluster.WorkerStatus) bool { return w.Degraded })
	})
	type alert struct{ Kind string }
	waitUnderLoad("the degraded alert fires", func() bool {
		return slices.Contains(testcluster.GetJSON[struct{ Alerts []alert }](server, "/alerts").Alerts, alert{"degraded"})
	})

	// Without late replies the workers recover.
	cluster.WaitUntilHealthy()
}
