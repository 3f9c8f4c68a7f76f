package main

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
)

var overrideCount = flag.Int("overrides", rule.MaxOverrides-1000, "the overrides that BenchmarkOverrides applies, before it adds one per iteration")

// settleTime lets a process finish its background work before its memory is read.
const settleTime = 3 * time.Second

// processUsage is what a process has used since its start.
type processUsage struct{ cpuSeconds, residentMB, peakMB float64 }

func readUsage(b *testing.B, node *testcluster.Node) (usage processUsage) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.Pid()))
	if err != nil {
		b.Skipf("the peak memory of a process is unavailable: %v", err)
	}
	readMB := func(name string) (kibibytes float64) {
		_, value, _ := strings.Cut(string(status), name+":")
		_, err := fmt.Sscan(value, &kibibytes)
		testenv.RequireNoError(b, err)
		return kibibytes * 1024 / 1e6
	}
	return processUsage{node.ReadMetric("process_cpu_seconds_total"), readMB("VmRSS"), readMB("VmHWM")}
}

// applyOverrides sends the request of weir rules apply, for a rule whose overrides have matchFormat with their number
// as its argument.
func applyOverrides(b *testing.B, server *testcluster.Node, matchFormat string) {
	overrides := make([]string, *overrideCount)
	for i := range overrides {
		overrides[i] = fmt.Sprintf(`{"match":{%s},"limit":%d}`, fmt.Sprintf(matchFormat, i), 100+i%100)
	}
	body := `{"rules":[{"id":"plan","scope":"key","limit":10,"window":"1m","overrides":[` + strings.Join(overrides, ",") + `]}]}`
	request, err := http.NewRequest(http.MethodPatch, "http://"+server.Addr+"/rules", strings.NewReader(body))
	testenv.RequireNoError(b, err)
	request.Header.Set("Authorization", "Bearer "+testcluster.AdminToken)
	response, err := http.DefaultClient.Do(request) // unlike Node.Call, it has no timeout
	testenv.RequireNoError(b, err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		b.Fatalf("PATCH /rules = %s, expected 200", response.Status)
	}
}

func waitForRevision(b *testing.B, server *testcluster.Node, revision int64) {
	testenv.WaitUntil(b, "the worker has saved the revision", func() bool {
		workers := testcluster.GetJSON[testcluster.WorkerList](server, "/workers").Workers
		return len(workers) == 1 && workers[0].Revision == revision
	})
}

// BenchmarkOverrides runs a server on Postgres and a worker as processes with default flags. It reports their CPU
// time and resident memory for one weir rules apply, for each iteration's write of one override, and for a restart.
// Give it a fixed count, such as -benchtime 10x.
func BenchmarkOverrides(b *testing.B) {
	for _, shape := range []struct{ name, matchFormat string }{
		{"tenant", `"tenant":"tenant-%07d"`},
		{"key", `"key":"sk_live_%024d"`},
		{"tenant and user", `"tenant":"t%[1]d","user":"u%[1]d"`},
		{"tenant and endpoint", `"endpoint":"/v1/*","tenant":"t%d"`},
	} {
		b.Run(shape.name, func(b *testing.B) { measureOverrides(b, shape.matchFormat) })
	}
}

func measureOverrides(b *testing.B, matchFormat string) {
	cluster := testcluster.New(b)
	server := cluster.AddServer(testenv.CreateDatabase(b))
	worker := cluster.AddWorker(server.Addr, testenv.StartRedis(b).URL)
	nodes := map[string]*testcluster.Node{"server": server, "worker": worker}

	applyOverrides(b, server, matchFormat)
	revision := int64(1)
	waitForRevision(b, server, revision)
	applied := map[string]processUsage{"server": readUsage(b, server), "worker": readUsage(b, worker)}

	for b.Loop() {
		revision++
		added := rule.Override{Match: rule.Match{rule.AttrTenant: {fmt.Sprint("added-", revision)}}, Limit: revision}
		_, err := server.Call(http.MethodPost, "/rules/plan/overrides", added)
		testenv.RequireNoError(b, err)
		waitForRevision(b, server, revision)
	}
	for name, node := range nodes {
		usage := readUsage(b, node)
		b.ReportMetric(applied[name].cpuSeconds, name+"-apply-cpu-s")
		b.ReportMetric(applied[name].peakMB, name+"-apply-peak-MB")
		b.ReportMetric((usage.cpuSeconds-applied[name].cpuSeconds)/float64(b.N), name+"-add-cpu-s")
		b.ReportMetric(usage.peakMB, name+"-add-peak-MB")
	}
	time.Sleep(settleTime)
	for name, node := range nodes {
		b.ReportMetric(readUsage(b, node).residentMB, name+"-steady-MB")
	}

	// The worker loads its saved rules, and then receives all of them again.
	worker.Kill()
	server.Kill()
	server.Start()
	worker.Start()
	waitForRevision(b, server, revision)
	time.Sleep(settleTime)
	for name, node := range nodes {
		b.ReportMetric(readUsage(b, node).peakMB, name+"-restart-peak-MB")
	}
}
