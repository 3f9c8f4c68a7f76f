package api_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

func sumRefusals(t *testing.T, client servertest.Client, query string) (count int64) {
	var page model.RefusalPage
	testenv.RequireNoError(t, json.Unmarshal([]byte(client.Expect(200, "GET /refusals?"+query, "").Body), &page))
	for _, refusal := range page.Refusals {
		count += refusal.Count
	}
	return count
}

func TestHistory_DescribesRefusalsAndDemandOfAllWorkers(t *testing.T) {
	const key = "sk_live_0123456789abcdef"
	s := servertest.Start(t)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(201, "PUT /rules/plan", `{"id":"plan","scope":"tenant","limit":3,"window":"month","algorithm":"fixed_window"}`)
	client.Expect(201, "PUT /rules/slots", `{"id":"slots","scope":"user","limit":3,"window":"1m","algorithm":"concurrency"}`)
	start := time.Now()
	for range 2 {
		engine := s.ConnectWorker(t, servertest.WorkerToken)
		for _, tenant := range strings.Fields("acme acme acme acme acme initech") {
			_, err := engine.Check(t.Context(), limiter.Request{Tenant: tenant, Key: key, IP: "2001:db8::1", Endpoint: "/v1?token=secret"})
			testenv.RequireNoError(t, err)
		}
	}
	statsRoute := "GET /stats?from=" + start.UTC().Add(-time.Minute).Format(time.RFC3339)
	testenv.WaitUntil(t, "all reports arrive", func() bool {
		return sumRefusals(t, client, "") == 4 && strings.Contains(client.Expect(200, statsRoute, "").Body, `"allowed":8,"refused":4`) &&
			strings.Contains(client.Expect(200, "GET /rules/plan/demand", "").Body, `"peak":{"p50":2,"p90":10,"p99":10,"max":10}`)
	})
	for query, expected := range map[string]int64{
		"tenant=acme": 4, "tenant=initech": 0, "rule=plan&reason=limit": 4, "rule=slots": 0, "user=ann": 0,
		"key=" + s.Fingerprint(key): 4, "key=" + key: 4, "ip=2001:db8::2": 4, "ip=2001:db8::/64": 4, "to=2020-01-01": 0,
	} {
		if actual := sumRefusals(t, client, query); actual != expected {
			t.Errorf("refusals with %s = %d, expected %d", query, actual, expected)
		}
	}
	client.Expect(200, "GET /refusals", "").ExpectContains(`"complete":true`, `"limit":3`, `"endpoint":"/v1"`).ExpectAbsent(key, "secret")
	client.Expect(200, fmt.Sprintf("GET /stats?to=%s", start.UTC().Add(-time.Minute).Format(time.RFC3339)), "").ExpectContains(`"allowed":0,"refused":0`)
	client.Expect(200, "GET /rules/plan/demand?limit=4&percentile=50&margin=100", "").
		ExpectContains(`"would_refuse":{"requests":6,"subjects":1,"top":[{"name":"acme","peak":10}]}`, `"suggestion":{"limit":4,`, `"partial":true,"estimated":false`)
	for _, path := range []string{
		"/refusals?ip=x", "/refusals?key=fp:1", "/refusals?from=2030-01-02&to=2030-01-01", "/stats?from=2030-01-02&to=2030-01-01", "/stats?to=2001-01-01",
		"/rules/plan/demand?limit=-1", "/rules/plan/demand?percentile=101", "/rules/slots/demand",
	} {
		client.Expect(422, "GET "+path, "")
	}
	client.Expect(422, "GET /refusals?reason=limt", "").ExpectContains(`did you mean \"limit\"`)
	client.Expect(404, "GET /rules/absent/demand", "")
}

func TestRefusals_UserIsComparedAsItsRuleCountsIt(t *testing.T) {
	s := servertest.Start(t)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(201, "PUT /rules/login", `{"scope":"user","purpose":"abuse","match":{"endpoint":"/login"},"limit":0,"window":"1m"}`)
	client.Expect(201, "PUT /rules/plan", `{"scope":"user","match":{"endpoint":"/api"},"limit":0,"window":"1m"}`)
	engine := s.ConnectWorker(t, servertest.WorkerToken)
	for _, endpoint := range []string{"/login", "/api"} {
		for _, user := range []string{"Pat", "PAT ", "pat"} {
			_, err := engine.Check(t.Context(), limiter.Request{User: user, Endpoint: endpoint})
			testenv.RequireNoError(t, err)
		}
	}
	testenv.WaitUntil(t, "all reports arrive", func() bool { return sumRefusals(t, client, "") == 6 })
	for query, expected := range map[string]int64{
		"rule=login&user=pat": 3, "rule=login&user=pAt": 3, "rule=plan&user=pat": 1, "rule=plan&user=pAt": 0, "user=Pat": 4,
	} {
		if actual := sumRefusals(t, client, query); actual != expected {
			t.Errorf("refusals with %s = %d, expected %d", query, actual, expected)
		}
	}
}

func TestDemand_IncludesSettledUnits(t *testing.T) {
	s := servertest.Start(t)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(201, "PUT /rules/tokens", `{"scope":"tenant","unit":"tokens","limit":1000,"window":"month","algorithm":"fixed_window"}`)
	engine := s.ConnectWorker(t, servertest.WorkerToken)
	for range 2 {
		decision, err := engine.Check(t.Context(), limiter.Request{Tenant: "acme", WantTicket: true})
		testenv.RequireNoError(t, err)
		_, err = engine.Settle(t.Context(), limiter.Settlement{Ticket: decision.Ticket, Units: limiter.Units{{Name: "tokens", Amount: 300}}})
		testenv.RequireNoError(t, err)
	}
	testenv.WaitUntil(t, "the peak is 600, and a limit of 400 refuses one request", func() bool {
		body := client.Expect(200, "GET /rules/tokens/demand?limit=400", "").Body
		return strings.Contains(body, `"max":600`) && strings.Contains(body, `"would_refuse":{"requests":1,`)
	})
}
