package migrations_test

import (
	"database/sql"
	"math"
	"strings"
	"testing"

	"github.com/pressly/goose/v3"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/migrations"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

const (
	releasedSchemaVersion = 2
	secretMarker          = "TOPSECRET"
	rawSecret             = "0123-" + secretMarker + "-4567"
)

// openReleasedSchema creates the schema of the first release in database.
func openReleasedSchema(t *testing.T, database string) *sql.DB {
	driver, dialect := "sqlite", goose.DialectSQLite3
	if store.IsPostgres(database) {
		driver, dialect = "pgx", goose.DialectPostgres
	}
	db, err := sql.Open(driver, database)
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	provider, err := goose.NewProvider(dialect, db, migrations.Files, goose.WithTableName("schema_versions"))
	testenv.RequireNoError(t, err)
	_, err = provider.UpTo(t.Context(), releasedSchemaVersion)
	testenv.RequireNoError(t, err)
	return db
}

func formatActivity(subject, request string) string {
	return `{"counts":[{"t":1,"s":"plan","c":226,"n":12}],"samples":[{"at":"2027-01-01T00:00:01Z","worker":"edge-1","rule":"plan","scope":"tenant",` +
		`"priority":"normal","outcome":"limit","weight":12,"request":` + request + `,"subject":"` + subject + `","counter":"77","limit":500,"remaining":0}],` +
		`"demand":[{"counter":"77","region":"eu"}]}`
}

func formatTops(subject, request string) string {
	entry := `"allowed":5,"refused":30,"rank":30,"rule":"plan","request":` + request + `}}`
	return `{"version":1,"lists":[{"entries":{"a;b":{"name":"/a;b",` + entry + `,"cut":2},{},{},{"entries":{"25":{"name":"` + subject + `",` + entry + `}]}`
}

func TestRedactSamples_RemovesSecretsAndKeepsCounts(t *testing.T) {
	fleetSecret := rule.SecretFrom("test")
	rawSubject := rawSecret + " / /cart;jsessionid=" + rawSecret
	rawRequest := `{"tenant":"acme","endpoint":"/cart;jsessionid=` + rawSecret + `","attributes":[{"name":"session_id","value":"` + rawSecret + `"},` +
		`{"name":"referer","value":"https://example.org/a?code=` + rawSecret + `"},{"name":"jwt","value":"` + rawSecret + `"},` +
		`{"name":"envoy.keys","value":"token,token"},{"name":"envoy.2","value":"` + rawSecret + `"}]}`
	fingerprint := fleetSecret.Fingerprint(rawSecret)
	redactedSubject := rule.MaskKey(rawSecret) + " / /cart"
	redactedRequest := `{"tenant":"acme","endpoint":"/cart","attributes":[{"name":"session_id","value":"` + fingerprint + `"},` +
		`{"name":"referer","value":"https://example.org/a"},{"name":"envoy.2","value":"` + fingerprint + `"}]}`

	for engine, createDatabase := range storetest.Engines {
		t.Run(engine, func(t *testing.T) {
			database := createDatabase(t)
			db := openReleasedSchema(t, database)
			execute := func(statement string, args ...any) {
				t.Helper()
				_, err := db.ExecContext(t.Context(), statement, args...)
				testenv.RequireNoError(t, err)
			}
			secretText, _ := fleetSecret.MarshalText()
			execute(`INSERT INTO state VALUES (1, $1, 1, '')`, string(secretText))
			execute(`INSERT INTO rules VALUES ('plan', 1, $1, 1, $2)`, int64(math.MaxInt64),
				`{"id":"plan","scope":"tenant","per":["session_id","endpoint","envoy.2"],"limit":500,"window":"1h"}`)
			execute(`INSERT INTO overrides VALUES ('plan', 0, 1, $1, '{"match":{"referer":"x"},"limit":1}')`, int64(math.MaxInt64))
			const insertEntry = `INSERT INTO fleet_log VALUES ($1, 100, 'server', $2, $3)`
			execute(insertEntry, 1, "activity/1", formatActivity(rawSubject, rawRequest))
			execute(insertEntry, 2, "activity/1", `{"samples":[{"request":`+rawRequest)
			execute(insertEntry, 3, "presence/1", `{"questions":[{"id":"q","request":`+rawRequest+`}]}`)
			execute(insertEntry, 4, "usage/1", `{"eu":[{"hour":0,"tenant":"a;b","rule":"plan","cost":4}]}`)
			execute(insertEntry, 5, "activity/1", strings.Repeat(rawSecret, 10_000))
			execute(`DELETE FROM fleet_log WHERE place = 5`) // leaves free pages with the secret
			execute(`INSERT INTO fleet_tops VALUES (60, 'plan', 60, $1)`, formatTops(rawSubject, rawRequest))
			execute(`INSERT INTO fleet_tops VALUES (60, 'plan', 120, $1)`, formatTops("/;id="+rawSecret, `{"endpoint":"/;id=`+rawSecret+`"}`))

			storetest.Open(t, database)

			for query, expected := range map[string]string{
				`SELECT body FROM fleet_log WHERE place = 1`: formatActivity(redactedSubject, redactedRequest),
				`SELECT body FROM fleet_log WHERE place = 4`: `{"eu":[{"hour":0,"tenant":"a;b","rule":"plan","cost":4}]}`,
				`SELECT COUNT(*) FROM fleet_log`:             "2",
				`SELECT body FROM fleet_tops WHERE at = 60`:  formatTops(redactedSubject, redactedRequest),
				`SELECT body FROM fleet_tops WHERE at = 120`: formatTops("/", `{"endpoint":"/"}`),
			} {
				var actual string
				if err := db.QueryRowContext(t.Context(), query).Scan(&actual); err != nil || actual != expected {
					t.Errorf("%s = %v\n%s\nexpected\n%s", query, err, actual, expected)
				}
			}
			expectNoSecretInFiles(t, database)
		})
	}
}
