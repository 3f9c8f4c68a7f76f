package store_test

import (
	"database/sql"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

// openConcurrently opens database from several goroutines, and expects all to get the same secret.
func openConcurrently(t *testing.T, database string) []*store.Store {
	t.Helper()
	const serverCount = 4
	stores := make([]*store.Store, serverCount)
	errs := make([]error, serverCount)
	var openers sync.WaitGroup
	for i := range stores {
		openers.Go(func() { stores[i], errs[i] = store.Open(t.Context(), database) })
	}
	openers.Wait()
	for i, opened := range stores {
		testenv.RequireNoError(t, errs[i])
		t.Cleanup(func() { _ = opened.Close() })
		if *opened.Secret() != *stores[0].Secret() {
			t.Errorf("server %d has its own secret, expected that of server 0", i)
		}
	}
	return stores
}

func TestOpen_ConcurrentServersShareSecret(t *testing.T) {
	openConcurrently(t, testenv.CreateDatabase(t))
}

func TestOpen_PersistsSecret(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		first := *open().Secret()
		if second := *open().Secret(); second != first {
			t.Errorf("secret = %x, expected %x", second, first)
		}
	})
}

func TestOpen_SQLiteFilesArePrivate(t *testing.T) {
	path := storetest.NewSQLitePath(t) + " with ?odd#%name"
	storetest.Open(t, path)
	for _, suffix := range []string{"", "-wal", "-shm"} {
		info, err := os.Stat(path + suffix)
		testenv.RequireNoError(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has mode %v, expected 0600", info.Name(), info.Mode())
		}
	}
}

func TestOpen_InvalidURLErrorOmitsPassword(t *testing.T) {
	address := testenv.ReserveAddr(t)
	for _, databaseURL := range []string{
		"postgres://weir:a/b%hunter2@" + address + "/x",
		"postgres://weir:hunter2@" + address + "/x?sslmode=nope",
		"mysql://weir:hunter2@" + address + "/x",
	} {
		if _, err := store.Open(t.Context(), databaseURL); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v, expected one without the password", databaseURL, err)
		}
	}
}

func TestOpen_RejectsNewerSchema(t *testing.T) {
	path := storetest.NewSQLitePath(t)
	testenv.RequireNoError(t, storetest.Open(t, path).WriteTx(t.Context(), func(tx *sql.Tx) error {
		_, err := tx.Exec(`INSERT INTO schema_versions (version_id, is_applied) VALUES (9999, true)`)
		return err
	}))
	if _, err := store.Open(t.Context(), path); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Errorf("error = %v, expected advice to run a newer release", err)
	}
}
