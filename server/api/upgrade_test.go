package api_test

import (
	"database/sql"
	"os"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/servertest"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

// loadDump returns a SQLite file that contains a fixture, at the fixture's schema version.
func loadDump(t *testing.T, name string) string {
	dump, err := os.ReadFile(name)
	testenv.RequireNoError(t, err)
	path := storetest.NewSQLitePath(t)
	db, err := sql.Open("sqlite", path)
	testenv.RequireNoError(t, err)
	_, err = db.Exec(string(dump))
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, db.Close())
	return path
}

func TestUpgrade_OpensSchemaVersion2(t *testing.T) {
	const fixture = "testdata/database.v2.sql"
	t.Run("sqlite", func(t *testing.T) { verifyVersion2Data(t, loadDump(t, fixture)) })
	t.Run("postgres", func(t *testing.T) {
		postgres := testenv.CreateDatabase(t)
		_, err := store.Copy(t.Context(), loadDump(t, fixture), postgres)
		testenv.RequireNoError(t, err)
		verifyVersion2Data(t, postgres)
	})
}

func verifyVersion2Data(t *testing.T, database string) {
	s := servertest.StartOn(t, storetest.Open(t, database), nil)
	client := s.NewClient(t, servertest.AdminToken)
	client.Expect(200, "GET /rules", "").ExpectContains(`"revision":3`, `"timezone":"Europe/Berlin"`, `"globex":1.5`).ExpectAbsent(`"id":"free-search"`)
	client.Expect(200, "GET /revisions/2", "").ExpectContains("deleted free-search", "launch week café")
	client.Expect(200, "GET /tokens", "").ExpectContains("2padelgettppgvxt").ExpectAbsent(`"old"`)
	client.Expect(200, "GET /audit", "").ExpectContains("token.revoke", "user.create")
	client.Expect(200, "GET /alerts/settings", "").ExpectContains(`"refused_percent":40`)
	client.Expect(200, "GET /usage?from=2027-01-04&to=2027-01-05&rule=quota", "").
		ExpectContains(`[{"hour":"2027-01-04T18:00:00Z","tenant":"acme","rule":"quota","region":"default","cost":20}]`)
	_, err := s.Auth.SignIn(t.Context(), auth.SignInAttempt{Name: "ann", Secret: "correct horse battery"})
	testenv.RequireNoError(t, err)

	decision, err := s.ConnectWorker(t, servertest.WorkerToken).Check(t.Context(), limiter.Request{Key: "sk_live_abcdefghijklmnop"})
	if err != nil || decision.Rule != "per-key" || decision.Limit != 2 {
		t.Errorf("decision = %+v (%v), expected the key's stored override with limit 2 under per-key", decision, err)
	}
	// The first override was added by POST, so the migration pins it.
	client.Expect(200, "GET /rules/quota/overrides?limit=1", "").ExpectContains(`"pinned":true`)
	client.Expect(200, "GET /rules/per-key/overrides", "").ExpectAbsent("pinned")
	client.Expect(204, "DELETE /rules/quota/overrides/eb4f2cecaee8fe6514509d8c", "", `If-Match: "3"`)
	client.Expect(200, "POST /revisions/1/rollback", "").ExpectContains(`"revision":5`, `"rule":"free-search","kind":"created"`)
}
