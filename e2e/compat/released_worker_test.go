package compat

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

// buildReleasedWorker builds limiterd from the repository's history and returns its path.
func buildReleasedWorker(t *testing.T) string {
	t.Helper()
	testenv.SkipIfShort(t)
	git := testenv.RequireProgram(t, "git")
	if exec.Command(git, "cat-file", "-e", releaseCommit+"^{commit}").Run() != nil {
		testenv.SkipUnavailable(t, "commit "+releaseCommit+" is not in the git history")
	}
	source := t.TempDir()
	archive := filepath.Join(source, "source.tar")
	runCommand(t, exec.Command(git, "-C", "../..", "archive", "--output", archive, releaseCommit))
	runCommand(t, exec.Command("tar", "-xf", archive, "-C", source))
	runCommand(t, exec.Command(testenv.RequireProgram(t, "go"), "build", "-C", source, "-buildvcs=false", "-ldflags=-s", "-o", "bin/", "./cmd/limiterd"))
	return filepath.Join(source, "bin", "limiterd")
}

// The steps follow a rolling upgrade: the server first, then one worker at a time.
func TestReleasedWorker_RunsAgainstCurrentServer(t *testing.T) {
	const limit, step = 18, 6 // Below 20 per worker, every limit is exact.
	executable := buildReleasedWorker(t)
	cluster := testcluster.New(t)
	server := cluster.AddServer(testenv.CreateDatabase(t))
	redisURL := testenv.StartRedis(t).URL
	flags := []string{"--server", "http://" + server.Addr, "--redis", redisURL, "--data", t.TempDir()}
	released := cluster.StartNode("released worker", executable, append(flags, longTimeoutFlags...)...)
	cluster.Workers = append(cluster.Workers, released)
	quotas := testcluster.ListQuotas(limit)
	cluster.SetRules(testcluster.FormatQuotas(quotas))
	assertAdmitted := func(worker *testcluster.Node, tenant string, checkCount, expected int) {
		t.Helper()
		for _, quota := range quotas {
			if admitted := countAdmitted(t, worker, checkCount, quota.NewRequest(tenant)); admitted != expected {
				t.Errorf("%s, tenant %s, %s: admitted = %d, expected %d", worker.Name, tenant, quota, admitted, expected)
			}
		}
	}

	// Both versions share the counters in Redis.
	current := cluster.AddWorker(server.Addr, redisURL, longTimeoutFlags...)
	cluster.WaitUntilHealthy()
	assertAdmitted(released, "acme", step, step)
	assertAdmitted(current, "acme", step, step)
	assertAdmitted(released, "acme", limit, limit-2*step)
	assertAdmitted(current, "acme", limit, 0)
	assertUsage(t, server, "acme", limit*len(quotas))

	// Commands and rule changes reach the released worker.
	for _, quota := range quotas {
		_, err := server.Call(http.MethodPost, "/counters/reset", map[string]any{"rule": quota.String(), "request": quota.NewRequest("acme")})
		testenv.RequireNoError(t, err)
		_, err = server.Call(http.MethodPost, "/rules/"+quota.String()+"/overrides", map[string]any{"match": map[string]string{"tenant": "globex"}, "limit": 0})
		testenv.RequireNoError(t, err)
	}
	cluster.WaitUntilHealthy()
	assertAdmitted(released, "globex", 1, 0)
	assertAdmitted(released, "acme", step, step)

	// The current version takes over the released worker's data directory.
	released.Signal(syscall.SIGTERM)
	testenv.RequireNoError(t, released.Wait())
	released.Name = "upgraded worker"
	released.Executable = current.Executable
	released.Start()
	assertAdmitted(released, "acme", limit, limit-step)
	assertUsage(t, server, "acme", 2*limit*len(quotas))
}
