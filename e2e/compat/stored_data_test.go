package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

// recordingYear is the year in which record.sh spent 60 of 100 on buckets that refill by one request a year.
const recordingYear = 2027

// longTimeoutFlags keep a busy machine from turning an exact count into a degraded decision.
var longTimeoutFlags = []string{"--store-timeout", "10s", "--strict-timeout", "10s"}

func copyFixtureDirectory(t *testing.T, path string) string {
	t.Helper()
	directory := t.TempDir()
	testenv.RequireNoError(t, os.CopyFS(directory, os.DirFS(filepath.Join("testdata", releaseCommit, path))))
	return directory
}

func restorePostgres(t *testing.T) (databaseURL string) {
	t.Helper()
	databaseURL = testenv.CreateDatabase(t)
	conn, err := pgx.Connect(t.Context(), databaseURL)
	testenv.RequireNoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), readFixture(t, "postgres/database.sql"))
	testenv.RequireNoError(t, err)
	return databaseURL
}

func restoreRedis(t *testing.T) (redisURL string) {
	t.Helper()
	redis := testenv.StartRedis(t)
	restore := exec.Command(testenv.RequireProgram(t, "redis-cli"), "-u", redis.URL)
	restore.Stdin = strings.NewReader(readFixture(t, "postgres/redis.txt"))
	if output := runCommand(t, restore); strings.Trim(output, "OK\n") != "" {
		t.Fatalf("replies to RESTORE = %q, expected only OK", output)
	}
	return redis.URL
}

// assertContainsJSON requires every value of expected in actual. Objects in actual may have additional fields.
func assertContainsJSON(t *testing.T, path string, actual, expected any) {
	t.Helper()
	switch expected := expected.(type) {
	case map[string]any:
		object, _ := actual.(map[string]any)
		for name, value := range expected {
			assertContainsJSON(t, path+"."+name, object[name], value)
		}
	case []any:
		array, _ := actual.([]any)
		if len(array) != len(expected) {
			t.Errorf("%s = %v, expected %v", path, actual, expected)
			return
		}
		for i, value := range expected {
			assertContainsJSON(t, fmt.Sprintf("%s[%d]", path, i), array[i], value)
		}
	default:
		if actual != expected {
			t.Errorf("%s = %v, expected %v", path, actual, expected)
		}
	}
}

// assertRecordedReplies compares the API's replies with those of the release on the same database, and
// authenticates with a token that the release issued.
func assertRecordedReplies(t *testing.T, server *testcluster.Node, fixtureDirectory string) {
	t.Helper()
	for line := range strings.Lines(readFixture(t, fixtureDirectory+"/replies.jsonl")) {
		var recorded struct {
			Path  string
			Reply any
		}
		testenv.RequireNoError(t, json.Unmarshal([]byte(line), &recorded))
		assertContainsJSON(t, recorded.Path, testcluster.GetJSON[any](server, recorded.Path), recorded.Reply)
	}
	var issued struct{ Token string }
	testenv.RequireNoError(t, json.Unmarshal([]byte(readFixture(t, fixtureDirectory+"/token.json")), &issued))
	runCommand(t, exec.Command(testenv.BuildBinary(t, "weir"), "rules", "list", "--server", "http://"+server.Addr, "--token", issued.Token))
}

// assertRecordedEnforcement requires the recorded balance of tenant, and the block on a key, which holds only if
// the fleet secret is intact.
func assertRecordedEnforcement(t *testing.T, worker *testcluster.Node, tenant string) {
	t.Helper()
	const recordedBalance = 40
	maxBalance := recordedBalance + max(time.Now().Year()-recordingYear, 0)
	for _, tier := range []string{"token-bucket", "gcra"} {
		admitted := countAdmitted(t, worker, 100, limiter.Request{Tenant: tenant, Tier: tier})
		if admitted < recordedBalance || admitted > maxBalance {
			t.Errorf("%s: admitted = %d, expected %d to %d", tier, admitted, recordedBalance, maxBalance)
		}
	}
	for key, expected := range map[string]int{"blocked-key": 0, "other-key": 1} {
		if admitted := countAdmitted(t, worker, 1, map[string]string{"key": key}); admitted != expected {
			t.Errorf("key %s: admitted = %d, expected %d", key, admitted, expected)
		}
	}
}

// countAdmitted sends request checkCount times, one after the other.
func countAdmitted(t *testing.T, worker *testcluster.Node, checkCount int, request any) (admitted int) {
	t.Helper()
	for range checkCount {
		decision, err := testcluster.CallJSON[testcluster.Decision](worker, http.MethodPost, "/check", request)
		testenv.RequireNoError(t, err)
		if decision.Allowed {
			admitted++
		}
	}
	return admitted
}

// assertUsage waits until the usage of tenant, summed over all rules, reaches expected, and requires no more.
func assertUsage(t *testing.T, server *testcluster.Node, tenant string, expected int) {
	t.Helper()
	var total int
	testenv.WaitUntil(t, fmt.Sprintf("the usage of %s reaches %d", tenant, expected), func() bool {
		path := "/usage?from=2020-01-01T00:00:00Z&to=2100-01-01T00:00:00Z&tenant=" + tenant
		total = 0
		for _, row := range testcluster.GetJSON[struct{ Usage []struct{ Cost int } }](server, path).Usage {
			total += row.Cost
		}
		return total >= expected
	})
	if total != expected {
		t.Errorf("usage of %s = %d, expected %d", tenant, total, expected)
	}
}

func TestUp_OpensReleasedSQLiteAndCounters(t *testing.T) {
	checkAddr := testenv.ReserveAddr(t)
	server := testcluster.New(t).StartNode("weir up", testenv.BuildBinary(t, "weir"),
		"up", "--data", copyFixtureDirectory(t, "sqlite/data"), "--check-listen", checkAddr, "--rls-listen", testenv.ReserveAddr(t))
	assertRecordedReplies(t, server, "sqlite")
	worker := server.WithAddr(checkAddr)
	worker.WaitUntilReady()
	assertRecordedEnforcement(t, worker, "acme")
}

func TestServe_OpensReleasedPostgresAndRedis(t *testing.T) {
	cluster := testcluster.New(t)
	server := cluster.AddServer(restorePostgres(t))
	assertRecordedReplies(t, server, "postgres")
	worker := cluster.AddWorker(server.Addr, restoreRedis(t), longTimeoutFlags...)
	cluster.WaitUntilHealthy()
	assertRecordedEnforcement(t, worker, "acme")
}

func TestWorker_OpensReleasedDataDirectory(t *testing.T) {
	cluster := testcluster.New(t)
	server := cluster.AddServer(restorePostgres(t))
	// While the server is unreachable, the worker has only its saved rules.
	proxy := testenv.StartFaultProxy(t, server.Addr)
	restore := proxy.Partition()
	worker := cluster.StartNode("worker", testenv.BuildBinary(t, "limiterd"),
		"--server", "http://"+proxy.Addr, "--standalone", "--data", copyFixtureDirectory(t, "postgres/worker"))
	if admitted := countAdmitted(t, worker, 1, map[string]string{"key": "blocked-key"}); admitted != 0 {
		t.Errorf("blocked key without a server: admitted = %d, expected 0", admitted)
	}
	restore()
	assertUsage(t, server, "globex", 2*60)
	assertRecordedEnforcement(t, worker, "globex")
}
