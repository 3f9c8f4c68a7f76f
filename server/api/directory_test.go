package api_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

const planRule = `{"scope":"tenant","limit":10,"window":"366d","tiers":{"pro":100}}`

func waitForOwner(t *testing.T, worker *limiter.Limiter, key, expected string) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprintf("%s has the tenant %q", key, expected), func() bool {
		if worker.Directory() == nil {
			return false
		}
		tenant, _ := worker.Directory().FindOwner(key, 0)
		return tenant == expected
	})
}

// startAgent runs a worker with its own region and data directory until stop is called.
func startAgent(t *testing.T, serverURL, region, dataDir string) (worker *limiter.Limiter, stop func()) {
	agent, err := push.NewAgent(push.Config{Server: serverURL, Token: servertest.WorkerToken, Region: region, DataDir: dataDir, Logger: slog.New(slog.DiscardHandler)})
	testenv.RequireNoError(t, err)
	worker = limiter.New(limiter.Config{Observer: agent, Region: region})
	agent.Start(worker)
	stop = func() {
		_ = agent.Close(context.Background())
		_ = worker.Close(context.Background())
	}
	t.Cleanup(stop)
	return worker, stop
}

func spendCost(t *testing.T, worker *limiter.Limiter, key string, cost int64) {
	t.Helper()
	if decision, err := worker.Check(t.Context(), limiter.Request{Key: key, Cost: cost}); err != nil || !decision.Allowed || decision.Rule == "" {
		t.Fatalf("decision = %+v, %v; expected a rule to allow it", decision, err)
	}
}

func TestDirectory_WritesReachWorkersOfEveryServer(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		first, second := servertest.StartOn(t, open(), nil), servertest.StartOn(t, open(), nil)
		admin := first.NewClient(t, servertest.AdminToken)
		client := first.NewClient(t, first.IssueToken(t, "billing", model.RoleProvisioner).Secret)
		admin.Expect(201, "PUT /rules/plan", planRule)
		worker := second.ConnectWorker(t, servertest.WorkerToken)

		client.Expect(201, "PUT /tenants/a%2Fb", `{"tier":"free","billing_anchor":"2031-01-17","attributes":{"segment":"smb"}}`)
		client.Expect(200, "POST /directory/import", "tenant;tier\r\na/b;pro\r\n").ExpectContains(`"tenants_updated":1`)
		client.Expect(200, "GET /tenants/a%2Fb", "").ExpectContains(`"tier":"pro"`, "2031-01-17", "smb")
		key := servertest.Decode[directory.Key](client.Expect(201, "POST /keys", `{"key":"sk_one","tenant":"a/b","name":"web"}`).ExpectAbsent("sk_one"))
		sum := fmt.Sprintf("%x", sha256.Sum256([]byte("sk_two")))
		client.Expect(200, "PATCH /keys", `{"keys":[{"sha256":"`+sum+`","tenant":"beta"}]}`).ExpectContains(`"tenants_created":1`)
		waitForOwner(t, worker, "sk_two", "beta")
		client.Expect(409, "POST /keys", `{"key":"sk_two","tenant":"a/b"}`)
		client.Expect(422, "PATCH /tenants", `{"tenants":[{"id":"c"},{"id":"d","billing_anchor":"soon"}]}`).ExpectContains("tenants[1].billing_anchor")
		client.Expect(400, "PUT /tenants/c", `{"teir":"pro"}`)
		client.Expect(200, "PATCH /tenants?dry_run=true", `{"tenants":[{"id":"c"}]}`).ExpectContains(`"tenants_created":1`)
		client.Expect(200, "GET /tenants", "").ExpectContains(`"total":2`)
		client.Expect(200, "GET /tenants?tier=pro&q=A", "").ExpectContains(`"total":1`)
		client.Expect(200, "GET /keys?tenant=a%2Fb", "").ExpectContains(key.ID.String(), "web").ExpectAbsent("beta")
		admin.Expect(200, "GET /audit", "").ExpectContains("key.create", "tenant.import").ExpectAbsent("sk_one", sum)
		admin.Expect(200, "GET /rules", "").ExpectContains(`"revision":1`)
		second.NewClient(t, servertest.AdminToken).Expect(200, "POST /explain", `{"key":"sk_one"}`).ExpectContains("tier pro")

		client.Expect(204, "DELETE /keys/"+key.ID.String(), "")
		waitForOwner(t, worker, "sk_one", "")
		client.Expect(404, "DELETE /keys/"+key.ID.String(), "")
		client.Expect(204, "DELETE /tenants/beta", "")
		waitForOwner(t, worker, "sk_two", "")
		client.Expect(200, "GET /keys", "").ExpectContains(`"keys":[]`)
	})
}

func TestDirectory_WorkerRestartsWithoutServerAndCatchesUp(t *testing.T) {
	s := servertest.Start(t)
	admin := s.NewClient(t, servertest.AdminToken)
	admin.Expect(201, "PUT /rules/plan", planRule)
	admin.Expect(201, "POST /keys", `{"key":"sk_one","tenant":"acme"}`)
	dataDir := filepath.Join(t.TempDir(), "data")
	worker, stop := startAgent(t, s.URL, "", dataDir)
	testenv.WaitUntil(t, "the worker has rules", worker.Ready)
	spendCost(t, worker, "sk_one", 1)
	admin.Expect(201, "POST /keys", `{"key":"sk_two","tenant":"beta"}`)
	waitForOwner(t, worker, "sk_two", "beta")
	stop()

	// A server with another, empty database must change nothing either.
	emptyServer := servertest.Start(t)
	worker, stop = startAgent(t, emptyServer.URL, "", dataDir)
	spendCost(t, worker, "sk_two", 1)
	testenv.WaitUntil(t, "the worker rejects the empty database", func() bool {
		return strings.Contains(emptyServer.NewClient(t, servertest.AdminToken).Expect(200, "GET /workers", "").Body, "different database")
	})
	spendCost(t, worker, "sk_one", 1)
	stop()

	admin.Expect(204, "DELETE /tenants/acme", "")
	worker, _ = startAgent(t, s.URL, "", dataDir)
	waitForOwner(t, worker, "sk_one", "")
	spendCost(t, worker, "sk_two", 1)
}

func TestQuotas_SumRegionsAndListMostUsedFirst(t *testing.T) {
	s := servertest.Start(t)
	admin := s.NewClient(t, servertest.AdminToken)
	admin.Expect(201, "PUT /rules/plan", `{"scope":"tenant","limit":100,"window":"366d","tiers":{"pro":1000}}`)
	admin.Expect(201, "PUT /rules/burst", `{"scope":"tenant","limit":5000,"window":"1s"}`)
	file := "tenant,tier,key,billing_anchor\nacme,,sk_acme,2031-01-17\nbeta,,sk_beta,\nbig,pro,sk_big,\n"
	for i := range 600 { // so many that the list selects by recorded usage
		file += fmt.Sprintf("idle%d,,,\n", i)
	}
	admin.Expect(200, "POST /directory/import", file)
	for _, region := range []string{"eu", "us"} {
		worker, _ := startAgent(t, s.URL, region, "")
		testenv.WaitUntil(t, "the worker has rules", worker.Ready)
		spendCost(t, worker, "sk_acme", 41)
		spendCost(t, worker, "sk_beta", 45)
		spendCost(t, worker, "sk_big", 100)
	}
	admin.Expect(200, "GET /tenants/acme/quotas", "").ExpectContains(`{"rule":"plan","limit":100,"used":82,"remaining":18,`, `"rule":"burst"`)
	admin.Expect(404, "GET /tenants/nobody/quotas", "")
	testenv.WaitUntil(t, "both tenants are listed", func() bool {
		var rows []string
		for _, row := range servertest.Decode[model.QuotaPage](admin.Expect(200, "GET /quotas?min_used_percent=80", "")).Quotas {
			rows = append(rows, fmt.Sprint(row.Tenant, " ", row.Rule, " ", row.Used))
		}
		return strings.Join(rows, ", ") == "beta plan 90, acme plan 82"
	})
}

func TestGetUsage_ByBillingPeriod(t *testing.T) {
	s := servertest.Start(t)
	admin := s.NewClient(t, servertest.AdminToken)
	admin.Expect(201, "PUT /tenants/acme", `{"billing_anchor":"2020-01-31"}`)
	for date, cost := range map[string]int{"2021-01-30": 1, "2021-01-31": 10, "2021-02-27": 100, "2021-02-28": 1000, "2021-03-30": 10000} {
		day, _ := time.Parse(time.DateOnly, date)
		insertSeries(t, s.Store, 1, fmt.Sprintf(`INSERT INTO fleet_usage (step, hour, tenant, rule_id, region, cost) VALUES (86400, %d, 'acme', 'plan', 'eu', %d)`, day.Unix(), cost))
	}
	page := servertest.Decode[model.UsagePage](admin.Expect(200, "GET /usage?by=billing_period&from=2021-02-10&to=2021-03-01", ""))
	var actual []string
	for _, row := range page.Usage {
		actual = append(actual, fmt.Sprint(row.Hour.Format(time.DateOnly), " ", row.Cost))
	}
	if expected := "[2021-01-31 110 2021-02-28 11000]"; fmt.Sprint(actual) != expected || page.Totals[0].Cost != 11110 {
		t.Errorf("rows = %v, totals = %v; expected %s and 11110", actual, page.Totals, expected)
	}
}
