package store_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestOpen_StandbyIsRejectedButCanBeCopied(t *testing.T) {
	primary := testenv.StartPostgres(t)
	putRule(t, newCache(t, storetest.Open(t, primary.URL)), newRule("a", 1))
	standby := primary.StartStandby()
	if _, err := store.Open(t.Context(), standby.URL); err == nil || !strings.Contains(err.Error(), "read only") {
		t.Errorf("error = %v, expected one that says the host is read only", err)
	}
	backup := filepath.Join(t.TempDir(), "backup.db")
	_, err := store.Copy(t.Context(), standby.URL, backup)
	testenv.RequireNoError(t, err)
	if revision := newCache(t, storetest.Open(t, backup)).Current().Revision; revision != 1 {
		t.Errorf("the backup has revision %d, expected 1", revision)
	}
}

func TestOpen_ConcurrentServersThroughPgBouncer(t *testing.T) {
	postgres := testenv.StartPostgres(t)
	stores := openConcurrently(t, postgres.StartPgBouncer())
	for i := range 40 {
		snapshot := putRule(t, newCache(t, stores[i%len(stores)]), newRule(fmt.Sprint("r", i), 1), newOverrides(3)...)
		if len(snapshot.Rules) != i+1 {
			t.Fatalf("rule count = %d, expected %d", len(snapshot.Rules), i+1)
		}
	}
	// A migration lock that was left in one of PgBouncer's sessions would block this.
	storetest.Open(t, postgres.URL)
}
