package redisstore

import (
	"log/slog"
	"math"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/bans"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
)

var hourlyBans = &bans.Policy{Durations: []algorithm.Micros{3600 * algorithm.Second}, ResetAfter: 3600 * algorithm.Second}

func openBanStore(t *testing.T) *Store {
	store, err := Open(testenv.StartRedis(t).URL)
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func newBanReplicator(store *Store) *bans.Replicator {
	return &bans.Replicator{
		Table: bans.NewTable(func(hashtable.ID) {}), Store: store, Clock: clock.New(nil), Logger: slog.Default(),
		IsNeeded: func() bool { return true },
	}
}

// expectActiveBans replicates r, and counts the bans in its table.
func expectActiveBans(t *testing.T, r *bans.Replicator, expected int) {
	t.Helper()
	r.Replicate(t.Context())
	now, actual := r.Clock.Read().Now, 0
	for _, record := range r.Table.List(now) {
		if record.IsActive(now) {
			actual++
		}
	}
	if actual != expected {
		t.Fatalf("active bans = %d, expected %d", actual, expected)
	}
}

func TestExchangeBans_TablesConverge(t *testing.T) {
	const banCount = 2*bans.MaxPageRecords + 10
	store := openBanStore(t)
	first, second := newBanReplicator(store), newBanReplicator(store)
	now := first.Clock.Read().Now
	for id := range uint64(banCount) {
		first.Table.Start(bans.Record{ID: ^id, StartedAt: now}, hourlyBans)
	}
	expectActiveBans(t, first, banCount)
	expectActiveBans(t, second, banCount)

	stale := newBanReplicator(store)
	stale.Table.Merge(second.Table.List(now), now)
	second.Table.Lift(second.Table.FindActive(^uint64(0), now), now)
	expectActiveBans(t, second, banCount-1)
	expectActiveBans(t, stale, banCount-1)
	expectActiveBans(t, first, banCount-1)

	testenv.RequireNoError(t, store.client.FlushAll(t.Context()).Err())
	expectActiveBans(t, first, banCount-1)
	expectActiveBans(t, newBanReplicator(store), banCount-1)
}

func TestExchangeBans_IsBounded(t *testing.T) {
	testenv.SkipIfShort(t)
	store := openBanStore(t)
	r := newBanReplicator(store)
	now := r.Clock.Read().Now
	var records []bans.Record
	for id := range uint64(bans.MaxRecords + bans.MaxPageRecords) {
		records = append(records, *r.Table.Start(bans.Record{ID: id, StartedAt: now + algorithm.Micros(id)}, hourlyBans))
	}
	if count := len(r.Table.List(now)); count > bans.MaxRecords || r.Table.FindActive(0, now) != nil {
		t.Errorf("the table has %d records, expected at most %d without the first to expire", count, bans.MaxRecords)
	}
	var cursor bans.Cursor
	for chunk := range slices.Chunk(records, bans.MaxPageRecords) {
		page, err := store.ExchangeBans(t.Context(), chunk, cursor)
		testenv.RequireNoError(t, err)
		cursor = bans.Cursor{Epoch: page.Next.Epoch, Sequence: math.MaxInt64}
	}
	count := store.client.HLen(t.Context(), banKeys[0]).Val()
	if count != bans.MaxRecords || store.client.HExists(t.Context(), banKeys[0], "0").Val() {
		t.Errorf("Redis has %d records, expected %d without the first to expire", count, bans.MaxRecords)
	}
}
