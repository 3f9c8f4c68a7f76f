package fleet

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/traffic"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

const (
	adminToken  = "admin-token-of-a-benchmark"
	workerToken = "worker-token-of-a-benchmark"
)

// benchServer is the real `weir serve` on Postgres, with real limiters and agents in this process as its workers.
type benchServer struct {
	b        *testing.B
	url      string
	workers  []*testWorker
	revision int64
}

func startBenchServer(b *testing.B, workerCount, ruleCount int) *benchServer {
	address := testenv.ReserveAddr(b)
	testenv.StartEnv(b, []string{"WEIR_ADMIN_TOKEN=" + adminToken, "WEIR_WORKER_TOKEN=" + workerToken},
		testenv.BuildBinary(b, "weir"), "serve", "--database", testenv.CreateDatabase(b), "--listen", address)
	s := &benchServer{b: b, url: "http://" + address}
	testenv.WaitUntil(b, "the server is ready", func() bool {
		_, err := s.sendRequest("GET /readyz", "")
		return err == nil
	})
	for range workerCount {
		s.workers = append(s.workers, newTestWorker(b, push.Config{Server: s.url, Token: workerToken}, limiter.Config{}))
	}
	b.Cleanup(func() { // together, since each waits for its last report to be stored
		var closing sync.WaitGroup
		for _, w := range s.workers {
			closing.Go(w.close)
		}
		closing.Wait()
	})
	s.commitAndWait("PUT /rules", encodeRules(ruleCount, 100))
	return s
}

func encodeRules(count int, limit int64) string {
	rules := []rule.Rule{newTenantRule("plan", 1e9)}
	for i := 1; i < count; i++ {
		r := newTenantRule(fmt.Sprint("rule-", i), limit)
		r.Match = rule.Match{"endpoint": {fmt.Sprintf("/v1/service-%d/**", i)}}
		rules = append(rules, r)
	}
	body, _ := json.Marshal(map[string][]rule.Rule{"rules": rules})
	return string(body)
}

func (s *benchServer) sendRequest(route, body string) (string, error) {
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(s.b.Context(), method, s.url+path, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode/100 != 2 {
		err = fmt.Errorf("%s: %s %s", route, response.Status, text)
	}
	return string(text), err
}

// commitAndWait makes one revision, and returns the time from sending it until the last worker enforces it.
func (s *benchServer) commitAndWait(route, body string) time.Duration {
	start := time.Now()
	must(s.sendRequest(route, body))
	s.revision++
	for _, w := range s.workers {
		for w.Revision() < s.revision {
			time.Sleep(100 * time.Microsecond)
			if time.Since(start) > time.Minute {
				s.b.Fatalf("a worker is still on revision %d of %d", w.Revision(), s.revision)
			}
		}
	}
	return time.Since(start)
}

func (s *benchServer) editOneRule() time.Duration {
	return s.commitAndWait("PUT /rules/plan", fmt.Sprintf(`{"scope":"tenant","limit":%d,"window":"30d"}`, 1e9+s.revision))
}

func (s *benchServer) readMetric(name string) float64 {
	match := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(must(s.sendRequest("GET /metrics", "")))
	if match == nil {
		s.b.Fatalf("the server has no metric %s", name)
	}
	return must(strconv.ParseFloat(match[1], 64))
}

func reportTimes(b *testing.B, times []time.Duration) {
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "p50-ms")
	b.ReportMetric(times[len(times)*99/100].Seconds()*1000, "p99-ms")
}

// BenchmarkSavedToEnforced times a PUT of one rule until every worker enforces it.
func BenchmarkSavedToEnforced(b *testing.B) {
	for _, c := range []struct{ workers, rules int }{{100, 10}, {1, 10_000}} {
		b.Run(fmt.Sprintf("%d workers %d rules", c.workers, c.rules), func(b *testing.B) {
			s := startBenchServer(b, c.workers, c.rules)
			var times []time.Duration
			for b.Loop() {
				times = append(times, s.editOneRule())
			}
			reportTimes(b, times)
		})
	}
}

// BenchmarkPushTenThousandRules times a PUT that changes every rule, until three workers enforce it.
func BenchmarkPushTenThousandRules(b *testing.B) {
	s := startBenchServer(b, 3, 1)
	var times []time.Duration
	for b.Loop() {
		times = append(times, s.commitAndWait("PUT /rules", encodeRules(10_000, s.revision)))
	}
	reportTimes(b, times)
}

// BenchmarkTwoThousandWorkers has each worker report traffic every second, and changes a rule as often.
// CPU and memory are the server process's, without Postgres.
func BenchmarkTwoThousandWorkers(b *testing.B) {
	s := startBenchServer(b, 2000, 10)
	var times []time.Duration
	var allowed int64
	start := time.Now()
	cpu := s.readMetric("process_cpu_seconds_total")
	for b.Loop() {
		next := time.After(time.Second + 37*time.Millisecond) // so that changes fall at every phase of the reports
		for i, w := range s.workers {
			allowed += w.check(5, limiter.Request{Tenant: fmt.Sprint("tenant-", i%100)})
		}
		times = append(times, s.editOneRule())
		<-next
	}
	reportTimes(b, times)
	b.ReportMetric((s.readMetric("process_cpu_seconds_total")-cpu)/time.Since(start).Seconds(), "server-cores")
	b.ReportMetric(s.readMetric("process_resident_memory_bytes")/(1<<20), "server-MiB")
	testenv.WaitUntil(b, "every decision is counted", func() bool {
		var stats model.Stats
		return json.Unmarshal([]byte(must(s.sendRequest("GET /stats", ""))), &stats) == nil && stats.Allowed == allowed
	})
}

// BenchmarkHistory reads a month in which each of 10,000 rules had traffic every day, and every few seconds lately.
func BenchmarkHistory(b *testing.B) {
	ctx := b.Context()
	hub := New(Config{Store: storetest.Open(b, testenv.CreateDatabase(b))})
	now := time.Now()
	var ruleIDs []string
	for i := range 10_000 {
		ruleIDs = append(ruleIDs, fmt.Sprint("rule-", i))
	}
	newActivity := func(at time.Time) *eventlog.Activity {
		activity := &eventlog.Activity{Counts: newCounts(at, ruleIDs[0], protocol.Allowed, 10_000)[:1]}
		for _, id := range ruleIDs {
			activity.Counts = append(activity.Counts, newCounts(at, id, protocol.Allowed, 1)[1])
		}
		return activity
	}
	for age := model.Month; age > 0; age -= model.Day {
		must(hub.store.RollUpFleetLog(ctx, "", 0, func([]store.LogEntry) (rollup store.Rollup) {
			traffic.Aggregate([]*eventlog.Activity{newActivity(now.Add(-age))}, &rollup)
			return rollup
		}))
	}
	testenv.RequireNoError(b, hub.pruneHistory(ctx))
	testenv.RequireNoError(b, hub.syncLog(ctx))
	for age := model.Live; age > 0; age -= 3 * time.Second {
		hub.history.Add(newActivity(now.Add(-age)), now)
	}
	for _, last := range []time.Duration{model.Live, model.Month} {
		for name, read := range map[string]func(){
			"series":     func() { must(hub.View().GetSeries(ctx, last, "")) },
			"sparklines": func() { must(hub.View().GetSparklines(ctx, last, ruleIDs[:50])) },
			"stats":      func() { must(hub.View().GetStats(ctx, last)) },
		} {
			b.Run(fmt.Sprint(name, " ", rule.FormatWindow(last)), func(b *testing.B) {
				for b.Loop() {
					read()
				}
			})
		}
	}
}
