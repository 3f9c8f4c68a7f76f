package counting

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

func TestEmptyDatabase_WorkerKeepsRulesAndReportsError(t *testing.T) {
	const expectedError = "different database with no rules"
	quota := testcluster.Quota{Algorithm: "fixed_window", Limit: 100}
	quotas := []testcluster.Quota{quota}
	cluster, server, worker := startSingleWorker(t, testenv.StartRedis(t), testcluster.FormatQuotas(quotas))
	exhaustQuotas(t, cluster, quotas)

	server.Kill()
	server.Args = []string{"serve", "--database", testenv.CreateDatabase(t)}
	server.Start()
	listErrors := func() []struct{ Error string } {
		return testcluster.GetJSON[struct{ Workers []struct{ Error string } }](server, "/workers").Workers
	}
	expectRulesKept := func() {
		t.Helper()
		testenv.WaitUntil(t, "/workers shows the error", func() bool {
			workers := listErrors()
			return len(workers) == 1 && strings.Contains(workers[0].Error, expectedError)
		})
		if burst := testcluster.SendBurst(t, cluster.Workers, 60, quota.NewRequest("acme")); burst.Admitted != 0 {
			t.Errorf("admitted = %d on an exhausted quota, expected 0", burst.Admitted)
		}
	}
	expectRulesKept()
	if page := server.GetConsolePage("/console/workers"); !strings.Contains(page, expectedError) {
		t.Errorf("console page = %.3000s, expected it to contain %q", page, expectedError)
	}
	terminateWorker(t, worker)
	worker.Start()
	expectRulesKept()

	cluster.SetRules(meteredRules)
	testenv.WaitUntil(t, "the error ends", func() bool {
		workers := listErrors()
		return len(workers) == 1 && workers[0].Error == ""
	})
	if burst := testcluster.SendBurst(t, cluster.Workers, 60, quota.NewRequest("acme")); burst.Admitted != 60 {
		t.Errorf("admitted = %d under the new database's rules, expected 60", burst.Admitted)
	}
}
