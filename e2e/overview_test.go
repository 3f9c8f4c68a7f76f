package e2e

import (
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/weir-limiter/weir/internal/testenv"
)

func TestCluster_RuleIsEnforcedAndDisplayed(t *testing.T) {
	postgres := testenv.StartPostgres(t)
	redis := testenv.StartRedis(t)
	s := startCluster(t, 2, postgres, redis)
	s.putRule("hourly-quota", `{"scope":"tenant","limit":4,"window":"1h"}`)
	b := s.openAdminBrowser()
	b.waitForText("#fleet", "2 workers on revision 1")

	for i := range 4 {
		if response := s.sendCheck(i%2, `{"tenant":"acme"}`); response.status != http.StatusOK {
			t.Fatalf("check %d: %d %s", i+1, response.status, response.body)
		}
	}
	for worker := range 2 {
		expectRefusal(t, s.sendCheck(worker, `{"tenant":"acme"}`))
	}
	if actualStats := s.waitForStats(6); actualStats.counts != (counts{4, 2}) || actualStats.ByScope["tenant"].Refused != 2 {
		t.Errorf("/stats = %+v, expected 4 allowed and 2 refused by tenant", actualStats)
	}
	b.waitForText("#by-scope .legend", "tenant 2")
	b.waitForText("#refused", "33.3%")

	redis.Kill()
	s.startTraffic(`{"tenant":"globex"}`)
	b.waitForText("#health", "Degraded")
	b.waitForText("#health", "can't use Redis")
	b.navigateBy("#health", "See the workers")
	b.waitForText("#workers", "degraded")

	postgres.Stop()
	b.waitForText("#health", "The database is unreachable")
	b.navigateBy(".nav", "Overview")
	b.waitForText("#firing", "Unknown")
	for range 6 {
		s.sendCheck(1, `{"tenant":"initech"}`)
	}
	postgres.Start()
	b.waitForText("#tenants", "initech")
	b.waitUntil(`!document.querySelector("#database-down")`)
}

func expectRefusal(t *testing.T, response httpResponse) {
	t.Helper()
	wait := response.header.Get("Retry-After")
	if seconds, _ := strconv.Atoi(wait); response.status != http.StatusTooManyRequests || seconds < 780 || seconds > 900 {
		t.Fatalf("status = %d with Retry-After %q, expected 429 and 780 to 900 seconds", response.status, wait)
	}
	for name, expected := range map[string]string{"RateLimit-Limit": "4", "RateLimit-Remaining": "0", "RateLimit-Reset": wait} {
		if actual := response.header.Get(name); actual != expected {
			t.Errorf("%s is %q, expected %q", name, actual, expected)
		}
	}
	expected := `{"allowed":false,"error":"rate_limited","reason":"limit","rule":"hourly-quota","scope":"tenant",
		"limit":4,"remaining":0,"reset_seconds":` + wait + `,"retry_after_seconds":` + wait + `}`
	if !reflect.DeepEqual(decodeJSON[map[string]any](t, response.body), decodeJSON[map[string]any](t, expected)) {
		t.Errorf("the body is %s, expected %s", response.body, expected)
	}
}

func TestStats_MatchClientAfterMillionChecks(t *testing.T) {
	const clients, batches, batchSize = 4, 500, 500
	s := startStandalone(t)
	s.putRule("tenants", `{"scope":"tenant","limit":9000,"window":"1d"}`)
	checks := make([]string, batchSize)
	for i := range checks {
		checks[i] = fmt.Sprintf(`{"tenant":"t%d"}`, i%70)
	}
	var allowed, refused atomic.Int64
	var senders sync.WaitGroup
	for range clients {
		senders.Go(func() {
			for range batches {
				response, err := sendRequest(t.Context(), http.MethodPost, s.workers[0]+"/check/batch", "", buildBatch(checks))
				if err != nil || response.status != http.StatusOK {
					t.Errorf("%d %.200s, error %v", response.status, response.body, err)
					return
				}
				allowed.Add(int64(strings.Count(response.body, `"allowed":true`)))
				refused.Add(int64(strings.Count(response.body, `"allowed":false`)))
			}
		})
	}
	senders.Wait()
	sent := counts{allowed.Load(), refused.Load()}
	if sent.Allowed+sent.Refused != 1_000_000 || sent.Allowed == 0 || sent.Refused == 0 {
		t.Fatalf("the client counted %+v, expected a million of both kinds", sent)
	}
	if actualStats := s.waitForStats(1_000_000); actualStats.counts != sent || actualStats.ByScope["tenant"].Refused != sent.Refused {
		t.Errorf("/stats = %+v, and the client counted %+v", actualStats, sent)
	}
}

func TestOverview_ShowsShedPriorities(t *testing.T) {
	s := startStandalone(t)
	s.putRule("capacity", `{"scope":"global","purpose":"capacity","limit":200,"window":"1s"}`)
	b := s.openAdminBrowser()
	b.waitForText("#by-priority .legend", "capacity 200/s")
	s.startTraffic(append(slices.Repeat([]string{`{"priority":"low"}`}, 60), `{"priority":"critical"}`, `{"priority":"high"}`)...)
	for _, series := range []string{"critical", "high", "low shed"} {
		b.waitForText("#by-priority .legend", series)
	}
	b.waitForText("#by-scope .legend", "global")
	b.waitUntil(`document.querySelector("#by-priority .plot .threshold")`)

	b.waitUntil(`(document.querySelector("#by-priority .plot").focus(), true)`)
	b.pressKeys(kb.End)
	b.waitUntil(`/low shed\s+[\d.]+k?\/s/.test(document.querySelector("#tip").innerText)`)
	b.navigateBy("main", "Refused")
	b.navigateBy("#rules", "capacity")
	b.waitForText("#by-priority .legend", "low shed")
	if actualStats := s.waitForStats(1).ByPriority; actualStats["low"].Refused == 0 || actualStats["critical"].Refused != 0 {
		t.Errorf("by priority /stats = %+v, expected low refused and critical not", actualStats)
	}
}

func TestChart_TapShowsValues(t *testing.T) {
	s := startStandalone(t)
	s.putRule("closed", `{"scope":"tenant","limit":0,"window":"1s"}`)
	s.expectStatuses(`{"tenant":"acme"}`, statusRefused)
	b := s.openAdminBrowser()
	b.runActions(chromedp.EmulateViewport(390, 900, chromedp.EmulateTouch))
	b.waitForText("#by-scope .legend", "tenant")
	b.tap("#by-scope .plot")
	b.waitForFeedMessages()
	b.waitForText("#tip", "tenant")
	b.tap("#by-scope-card h2")
	b.waitUntil(`document.querySelector("#tip").hidden`)
}

func TestOverview_TopListIncludesRefusalsDuringServerOutage(t *testing.T) {
	s := startCluster(t, 1, testenv.StartPostgres(t), testenv.StartRedis(t))
	s.putRule("closed", `{"scope":"tenant","limit":0,"window":"1s"}`)
	s.stopServer()
	for range 7 {
		s.sendCheck(0, `{"tenant":"acme"}`)
	}
	// A worker samples by the second, and the outage must outlast the second of these checks.
	time.Sleep(3 * time.Second)
	s.startServer()
	b := s.openAdminBrowser()
	b.waitForText("#refused", "7 in 5 min")
	b.waitForText("#tenants", "acme by closed 7")
}
