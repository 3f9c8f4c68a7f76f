package web

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const busyRuleCount = 200

// startBusyServer has 10,000 rules, a month of history for busyRuleCount of them, and recent traffic on all.
func startBusyServer(b *testing.B) (testServer, *limiter.Limiter) {
	s := newTestServer(b)
	rules := generateRules(10_000)
	s.putRules(rules...)
	for i := range 200 {
		rules[0].Limit += int64(i + 1)
		s.putRules(rules[0])
	}
	tops := buildFullTopLists(b)
	if _, err := s.Store.RollUpFleetLog(b.Context(), "", 0, func([]store.LogEntry) store.Rollup { return buildMonthRollup(rules[:busyRuleCount], tops) }); err != nil {
		b.Fatal(err)
	}
	worker := s.startWorker()
	for i := range rules {
		request := limiter.Request{Tenant: fmt.Sprint("tenant-", i%500), Endpoint: fmt.Sprintf("/v1/service-%d/a", i), Cost: int64(1 + i%200)}
		if _, err := worker.Check(b.Context(), request); err != nil {
			b.Fatal(err)
		}
	}
	hub, _ := s.Fleet(auth.Operator)
	testenv.WaitUntil(b, "every rule has traffic", func() bool {
		stats, _ := hub.GetStats(b.Context(), time.Minute)
		return len(stats.ByRule) == len(rules)
	})
	return s, worker
}

// buildFullTopLists returns the stored top lists of a rule that has refused more callers than a list holds.
func buildFullTopLists(b *testing.B) (stored string) {
	s := newTestServer(b)
	s.putRules(rule.Rule{ID: "closed", Scope: rule.ScopeTenant, Window: "1m"})
	worker := s.startWorker()
	for i := range 30 {
		request := limiter.Request{Tenant: fmt.Sprint("offender-", i), Key: fmt.Sprint("a-long-enough-key-", i), IP: fmt.Sprint("192.0.2.", i), Endpoint: "/v1/a"}
		if _, err := worker.Check(b.Context(), request); err != nil {
			b.Fatal(err)
		}
	}
	testenv.WaitUntil(b, "the lists are stored", func() bool {
		bodies, _ := s.Store.ListFleetTops(b.Context(), store.Span{Step: 43200, To: time.Now().Unix() + 1}, "closed")
		if len(bodies) > 0 {
			stored = bodies[0]
		}
		return stored != ""
	})
	return stored
}

func buildMonthRollup(rules []rule.Rule, tops string) store.Rollup {
	history := store.Rollup{Counts: map[store.CountKey]int64{}, Usage: map[store.UsageKey]int64{}, Tops: map[store.Bucket]func(string) (string, error){}}
	now := time.Now().Unix()
	for step, length := range map[int64]int64{60: 3600, 900: 86400, 7200: 7 * 86400, 43200: 30 * 86400} {
		for at := now - now%step; at > now-length; at -= step {
			add := func(series string, class protocol.Class) {
				history.Counts[store.CountKey{Step: step, Series: series, At: at, Class: int(class)}] = step
			}
			for _, outcome := range []protocol.Outcome{protocol.Allowed, protocol.Outcome(limiter.OverLimit), protocol.Outcome(limiter.Shed)} {
				for i := range len(rule.Scopes) * len(rule.Priorities) {
					add(protocol.AllDecisions, protocol.ClassOf(rule.Scopes[i/len(rule.Priorities)], rule.Priorities[i%len(rule.Priorities)], outcome))
				}
				for _, r := range rules {
					add(r.ID, protocol.ClassOf(r.Scope, rule.Normal, outcome))
				}
			}
			for _, series := range []string{protocol.AllDecisions, rules[0].ID} {
				history.Tops[store.Bucket{Step: step, Series: series, At: at}] = func(string) (string, error) { return tops, nil }
			}
			for bucket := range protocol.Class(protocol.LatencyBuckets) {
				add(protocol.LatencySeries, bucket)
			}
		}
	}
	for hour := now - now%3600; hour > now-30*86400; hour -= 3600 {
		for i, r := range rules {
			history.Usage[store.UsageKey{Hour: hour, Tenant: fmt.Sprint("tenant-", i), Rule: r.ID, Region: protocol.DefaultRegion}] = 3600
		}
	}
	return history
}

func BenchmarkPages(b *testing.B) {
	s, _ := startBusyServer(b)
	admin := s.signInAs(model.RoleAdmin)
	admin.expect(http.StatusOK, "GET /console?range=month", "", "low shed", "offender-")
	monthAgo := time.Now().AddDate(0, 0, -30).Format(time.DateOnly)
	for _, page := range [][2]string{
		{"overview", ""}, {"overview_hour", "?range=hour"}, {"overview_day", "?range=day"}, {"overview_week", "?range=week"}, {"overview_month", "?range=month"},
		{"rules", "/rules"}, {"rules_search", "/rules?q=service-99"}, {"rules_busiest", "/rules?sort=checks"},
		{"rule_month", "/rules/rule-00000?range=month"}, {"rule_history", "/rules/rule-00000/history"}, {"editor", "/rules/rule-00000/edit"},
		{"decisions", "/decisions"}, {"explain", "/explain?tenant=a&endpoint=/v1/service-1/a"}, {"history", "/history"}, {"workers", "/workers"},
		{"usage", "/usage"}, {"usage_month", "/usage?from=" + monthAgo},
	} {
		b.Run(page[0], func(b *testing.B) {
			var maxLatency time.Duration
			for b.Loop() {
				start := time.Now()
				admin.expect(http.StatusOK, "GET /console"+page[1], "")
				maxLatency = max(maxLatency, time.Since(start))
			}
			b.ReportMetric(maxLatency.Seconds()*1000, "max-ms")
		})
	}
}

// BenchmarkPushBesideDashboards measures the time from a write until a worker enforces it. Run it for several
// seconds, so that it spans several feed intervals.
func BenchmarkPushBesideDashboards(b *testing.B) {
	s, worker := startBusyServer(b)
	viewer := s.signInAs(model.RoleViewer)
	edited := searchRule
	pages := []string{"", "?range=hour", "?range=month", "/rules", "/rules?sort=checks", "/rules/rule-00001", "/decisions", "/workers"}
	for _, dashboards := range []int{0, 50} {
		for i := range dashboards {
			socket := viewer.openFeed(basePath + pages[i%len(pages)])
			go func() {
				for err := error(nil); err == nil; {
					_, _, err = socket.Read(b.Context())
				}
			}()
		}
		b.Run(fmt.Sprint("dashboards=", dashboards), func(b *testing.B) {
			var latencies []time.Duration
			for b.Loop() {
				start := time.Now()
				edited.Limit++
				for revision := s.putRules(edited); worker.Revision() < revision; {
					time.Sleep(50 * time.Microsecond)
				}
				latencies = append(latencies, time.Since(start))
			}
			slices.Sort(latencies)
			b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}
