package migrations_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestFingerprintCredentials_RewritesRulesAndHistory(t *testing.T) {
	fleetSecret := rule.SecretFrom("test")
	const header = "Bearer " + rawSecret
	fingerprint := fleetSecret.Fingerprint(header)
	const summary = `set an override of plan for authorization="` + header + `" tenant="a jwt=b"`
	for engine, createDatabase := range storetest.Engines {
		t.Run(engine, func(t *testing.T) {
			database := createDatabase(t)
			db := openReleasedSchema(t, database)
			secretText, _ := fleetSecret.MarshalText()
			const unbounded = int64(math.MaxInt64)
			for _, row := range [][]any{
				{`INSERT INTO state VALUES (1, $1, 2, 'b')`, string(secretText)},
				{`INSERT INTO revisions VALUES (1, 'a', 1, 'ann', $1), (2, 'b', 2, 'ann', $2)`, `removed the override of plan for jwt="a ` + rawSecret + `\`, summary},
				{`INSERT INTO changes VALUES (1, 'plan', 'created', 0, 0), (2, 'plan', 'updated', 1, 0)`},
				{`INSERT INTO rules VALUES ('plan', 1, 2, 1, $1)`,
					`{"id":"plan","description":"From Envoy: d > jwt=` + rawSecret + `","scope":"global","match":{"jwt":"` + rawSecret + `"},"limit":5,"window":"1h"}`},
				{`INSERT INTO rules VALUES ('plan', 2, $1, 1, '{"id":"plan","scope":"global","except":{"token":"test_*"},"limit":5,"window":"1h"}')`, unbounded},
				{`INSERT INTO overrides VALUES ('plan', 0, 2, $1, $2)`, unbounded, `{"match":{"authorization":"` + header + `"},"limit":9}`},
				{`INSERT INTO audit VALUES (1, 1, 'ann', '', 'rules.change', 'revision 2', $1), (2, 2, 'ann', '', 'counter.reset', 'plan', $2)`,
					summary, `{"tenant":"acme","endpoint":"/a;id=` + rawSecret + `","attributes":{"jwt":"` + rawSecret + `","model":"m"}}`},
			} {
				_, err := db.ExecContext(t.Context(), row[0].(string), row[1:]...)
				testenv.RequireNoError(t, err)
			}

			snapshot, err := storetest.Open(t, database).LoadSnapshot(t.Context(), 2)
			testenv.RequireNoError(t, err)

			expectedSummary := `set an override of plan for authorization=` + fingerprint + ` tenant="a jwt=b"`
			for query, expected := range map[string]string{
				`SELECT body FROM rules WHERE since = 1`: `{"id":"plan","description":"From Envoy: d \u003e jwt=…","scope":"global","match":{"jwt":"` +
					fleetSecret.Fingerprint(rawSecret) + `"},"limit":5,"window":"1h"}`,
				`SELECT body FROM rules WHERE since = 2`:           `{"id":"plan","scope":"global","except":{"token":"test_*"},"limit":5,"window":"1h"}`,
				`SELECT body FROM overrides`:                       `{"match":{"authorization":"` + fingerprint + `"},"limit":9}`,
				`SELECT summary FROM revisions WHERE revision = 1`: `removed the override of plan for jwt=…`,
				`SELECT summary FROM revisions WHERE revision = 2`: expectedSummary,
				`SELECT detail FROM audit WHERE id = 1`:            expectedSummary,
				`SELECT detail FROM audit WHERE id = 2`:            `{"attributes":{"model":"m"},"endpoint":"/a","tenant":"acme"}`,
			} {
				var actual string
				if err := db.QueryRowContext(t.Context(), query).Scan(&actual); err != nil || actual != expected {
					t.Errorf("%s = %v\n%s\nexpected\n%s", query, err, actual, expected)
				}
			}
			expectNoSecretInFiles(t, database)

			l := limiter.New(limiter.Config{MaxKeys: 1024})
			t.Cleanup(func() { _ = l.Close(t.Context()) })
			testenv.RequireNoError(t, l.Apply(rule.Set{Secret: fleetSecret, Rules: snapshot.Rules}))
			decision, err := l.Check(t.Context(), limiter.Request{Attributes: []limiter.Attribute{{Name: "authorization", Value: header}}})
			if err != nil || decision.Limit != 9 {
				t.Errorf("Limit = %d, %v, expected the override's 9", decision.Limit, err)
			}
		})
	}
}

// expectNoSecretInFiles searches the files of a SQLite database. A Postgres URL matches none.
func expectNoSecretInFiles(t *testing.T, database string) {
	t.Helper()
	paths, _ := filepath.Glob(database + "*")
	for _, path := range paths {
		if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(secretMarker)) {
			t.Errorf("%s contains %s, expected no secret", filepath.Base(path), secretMarker)
		}
	}
}
