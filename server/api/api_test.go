package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestDatabaseOutage_ServesCachedRulesAndRecovers(t *testing.T) {
	t.Parallel()
	for name, injectFault := range map[string]func(*testenv.PostgresServer) (repair func()){
		"frozen": (*testenv.PostgresServer).Freeze,
		"stopped": func(postgres *testenv.PostgresServer) func() {
			postgres.Stop()
			return postgres.Start
		},
		"read-only": func(postgres *testenv.PostgresServer) func() {
			postgres.Execute("ALTER SYSTEM SET default_transaction_read_only = on")
			postgres.Execute("SELECT pg_reload_conf()")
			return func() {
				postgres.Execute("ALTER SYSTEM RESET default_transaction_read_only")
				postgres.Execute("SELECT pg_reload_conf()")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			postgres := testenv.StartPostgres(t)
			s := servertest.StartOn(t, storetest.Open(t, postgres.URL), nil)
			client := s.NewClient(t, servertest.AdminToken)
			client.Expect(201, "PUT /rules/a", formatRule(1))

			repair := injectFault(postgres)
			testenv.WaitUntil(t, "the outage is detected", s.IsDatabaseDown)
			client.Expect(503, "PUT /rules/b", formatRule(1)).ExpectAbsent("127.0.0.1")
			client.Expect(200, "GET /rules/a", "")
			client.Expect(200, "GET /healthz", "")
			client.Expect(503, "GET /readyz", "")
			client.Expect(200, "GET /metrics", "").ExpectContains("weir_database_up 0")
			if name != "read-only" { // there, a connection that was in use may still read credentials
				s.NewClient(t, "never seen").Expect(503, "GET /rules", "")
			}
			worker := s.ConnectWorker(t, servertest.WorkerToken)

			repair()
			waitUntilReady(client)
			client.Expect(201, "PUT /rules/b", formatRule(1))
			waitForLatestRevision(client, worker)
		})
	}
}

func waitUntilReady(client servertest.Client) {
	client.T.Helper()
	testenv.WaitUntil(client.T, "/readyz returns 200", func() bool {
		response, _ := client.Do("GET /readyz", "")
		return response.Status == http.StatusOK
	})
}

func TestPostgresFailover_UsesWritableHost(t *testing.T) {
	t.Parallel()
	primary := testenv.StartPostgres(t)
	standby := primary.StartStandby()
	standbyFirst := fmt.Sprintf("postgres://weir@%s,%s/postgres?sslmode=disable", standby.Addr, primary.Addr)
	s := servertest.StartOn(t, storetest.Open(t, standbyFirst), nil)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(201, "PUT /rules/a", formatRule(1))
	testenv.WaitUntil(t, "the standby has the rule", func() bool {
		backup := storetest.NewSQLitePath(t)
		_, err := store.Copy(t.Context(), standby.URL, backup)
		return err == nil && countRevisions(t, backup) == 1
	})

	primary.Stop()
	testenv.WaitUntil(t, "the outage is detected", s.IsDatabaseDown)
	client.Expect(503, "GET /readyz", "").ExpectContains("read-only")
	client.Expect(200, "GET /rules/a", "")

	standby.Execute("SELECT pg_promote()")
	waitUntilReady(client)
	client.Expect(200, "PUT /rules/a", formatRule(2))
}

func countRevisions(t *testing.T, database string) int64 {
	revision, err := storetest.Open(t, database).LatestRevision(t.Context())
	testenv.RequireNoError(t, err)
	return revision
}

func TestPgBouncer_TransactionMode(t *testing.T) {
	t.Parallel()
	databaseURL := testenv.StartPostgres(t).StartPgBouncer()
	client := servertest.StartOn(t, storetest.Open(t, databaseURL), nil).NewClient(t, servertest.AdminToken)
	worker := servertest.StartOn(t, storetest.Open(t, databaseURL), nil).ConnectWorker(t, servertest.WorkerToken)
	for limit := 1; limit <= 20; limit++ {
		client.Expect(200, "PUT /rules", fmt.Sprintf(`{"rules":[{"id":"a",%s%d}]}`, ruleFields, limit))
		client.Expect(200, "GET /revisions?limit=1", "").ExpectContains(fmt.Sprintf(`"revision":%d`, limit))
	}
	waitForLatestRevision(client, worker)
	sendCheck(t, worker, limiter.Request{Tenant: "acme", Cost: 7})
	testenv.WaitUntil(t, "the usage is stored", func() bool {
		return strings.Contains(client.Expect(200, "GET /usage", "").Body, `"cost":7`)
	})
	client.Expect(200, "GET /audit", "").ExpectContains("rules.change")
	client.Expect(200, "GET /readyz", "")
}
