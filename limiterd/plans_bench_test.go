package limiterd

import (
	"bufio"
	"flag"
	"fmt"
	"net"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

var benchmarkTenantCount = flag.Int("tenants", 100_000, "the tenants in the directory benchmarks, each with ten keys")

const (
	keysPerTenant      = 10
	benchmarkPlanRules = "rules: [{id: monthly, scope: tenant, algorithm: fixed_window, window: billing_month, limit: 1, tiers: {pro: 1000000000}}]"
)

func formatBenchmarkKey(index int) string { return fmt.Sprintf("sk_live_%032d", index) }

func formatBenchmarkTenant(keyIndex int) string {
	return fmt.Sprintf("tenant-%07d", keyIndex/keysPerTenant)
}

// forEachBenchmarkBatch visits the directory in writes of the maximum size.
func forEachBenchmarkBatch(visit func(directory.Records)) {
	var batch directory.Records
	keyCount := *benchmarkTenantCount * keysPerTenant
	for i := range keyCount {
		tenant := formatBenchmarkTenant(i)
		if i%keysPerTenant == 0 {
			batch.Tenants = append(batch.Tenants, directory.Tenant{ID: tenant, Tier: "pro", BillingAnchor: fmt.Sprintf("2031-01-%02d", 1+i/keysPerTenant%31)})
		}
		batch.Keys = append(batch.Keys, directory.NewKey{Key: formatBenchmarkKey(i), Tenant: tenant})
		if len(batch.Keys) == model.MaxDirectoryBatch || i == keyCount-1 {
			visit(batch)
			batch = directory.Records{}
		}
	}
}

func readLiveHeapMB() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / 1e6
}

// BenchmarkDirectory_Check alternates between a bare key and a check that names its tenant and tier to a worker
// without a directory, so that both see the same noise. It reports the median round trips of /check.
func BenchmarkDirectory_Check(b *testing.B) {
	heapBefore := readLiveHeapMB()
	d := directory.New(rule.NewSecret())
	forEachBenchmarkBatch(func(records directory.Records) { testenv.RequireNoError(b, d.Add(records)) })
	heapMB := readLiveHeapMB() - heapBefore
	workers := []testWorker{startWorker(b, benchmarkPlanRules, Config{}), startWorker(b, benchmarkPlanRules, Config{})}
	workers[0].limiter.SetDirectory(d)
	var conns [2]*bufio.ReadWriter
	for i, worker := range workers {
		conn, err := net.Dial("tcp", worker.check.getAddress())
		testenv.RequireNoError(b, err)
		defer conn.Close()
		conns[i] = bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn))
	}
	var durations [2][]time.Duration
	var response fasthttp.Response
	for index := 0; b.Loop(); index = (index + 7919) % d.CountKeys() { // a prime stride defeats the caches
		key := formatBenchmarkKey(index)
		for i, body := range []string{`{"key":"` + key + `"}`, `{"key":"` + key + `","tenant":"` + formatBenchmarkTenant(index) + `","tier":"pro"}`} {
			fmt.Fprintf(conns[i], "POST /check HTTP/1.1\r\nHost: weir\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
			startedAt := time.Now()
			testenv.RequireNoError(b, conns[i].Flush())
			testenv.RequireNoError(b, response.Read(conns[i].Reader))
			durations[i] = append(durations[i], time.Since(startedAt))
			if limit := string(response.Header.Peek("RateLimit-Limit")); limit != "1000000000" {
				b.Fatalf("RateLimit-Limit = %q, expected that of tier pro", limit)
			}
		}
	}
	request := limiter.Request{Key: formatBenchmarkKey(0)}
	b.ReportMetric(testing.AllocsPerRun(1000, func() { _, _ = workers[0].limiter.Check(b.Context(), request) }), "allocs/check")
	b.ReportMetric(heapMB, "directory-MB")
	b.ReportMetric(float64(findMedian(durations[0])), "bare-key-ns")
	b.ReportMetric(float64(findMedian(durations[1])), "named-tenant-ns")
}

func findMedian(durations []time.Duration) time.Duration {
	slices.Sort(durations)
	return durations[len(durations)/2]
}

// BenchmarkDirectory_Write measures from the start of one write on SQLite until a worker enforces it.
func BenchmarkDirectory_Write(b *testing.B) {
	control := servertest.Start(b)
	startedAt := time.Now()
	forEachBenchmarkBatch(func(records directory.Records) {
		_, err := control.WriteTenants(b.Context(), auth.Operator, model.TenantBatch{Tenants: records.Tenants}, false)
		testenv.RequireNoError(b, err)
		_, err = control.WriteKeys(b.Context(), auth.Operator, model.KeyBatch{Keys: records.Keys}, false)
		testenv.RequireNoError(b, err)
	})
	importTime := time.Since(startedAt)
	worker := startWorker(b, "", Config{Server: control.URL, Token: servertest.WorkerToken, Data: b.TempDir()})
	testenv.WaitUntil(b, "the worker is ready", worker.Ready)
	copyTime := time.Since(startedAt) - importTime
	var durations []time.Duration
	for b.Loop() {
		key := fmt.Sprint("new-", len(durations))
		startedAt := time.Now()
		_, err := control.CreateKey(b.Context(), auth.Operator, directory.NewKey{Key: key, Tenant: formatBenchmarkTenant(0)})
		testenv.RequireNoError(b, err)
		for tenant := ""; tenant == ""; tenant, _ = worker.limiter.Directory().FindOwner(key, 0) {
			time.Sleep(100 * time.Microsecond)
		}
		durations = append(durations, time.Since(startedAt))
	}
	b.ReportMetric(importTime.Seconds(), "import-s")
	b.ReportMetric(copyTime.Seconds(), "first-copy-s")
	b.ReportMetric(findMedian(durations).Seconds()*1000, "median-ms")
	b.ReportMetric(slices.Max(durations).Seconds()*1000, "max-ms")
}
