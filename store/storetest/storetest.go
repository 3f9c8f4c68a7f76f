// Package storetest runs one test on both database engines.
package storetest

import (
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/store"
)

// Engines maps an engine's name to a function that creates an empty database on it.
var Engines = map[string]func(testing.TB) string{"sqlite": NewSQLitePath, "postgres": testenv.CreateDatabase}

// ForEachEngine runs test on a new SQLite file and on a new Postgres database. Each call of open connects to that
// same database, as another server would.
func ForEachEngine(t *testing.T, test func(t *testing.T, open func() *store.Store)) {
	t.Helper()
	for engine, createDatabase := range Engines {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			database := createDatabase(t)
			test(t, func() *store.Store { return Open(t, database) })
		})
	}
}

// NewSQLitePath returns a path for a new SQLite database.
func NewSQLitePath(t testing.TB) string { return filepath.Join(t.TempDir(), "weir.db") }

// Open opens a database, and closes it when the test ends.
func Open(t testing.TB, database string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}
