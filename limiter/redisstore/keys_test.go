package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

var fixtureRules = buildRulePerAlgorithm("consistency: strict") + `
  - {id: slots, scope: key, algorithm: concurrency, limit: 10, window: 1h}`

// Workers of two releases share one Redis during an upgrade, and quotas outlast both. So every fixture
// must always be read: names, hashes and values. A new keyPrefix writes its own on the first run.
func TestStore_ReadsReleasedKeys(t *testing.T) {
	t.Parallel()
	path := "testdata/" + strings.TrimSuffix(keyPrefix, ":") + ".txt"
	fixture, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		testenv.RequireNoError(t, os.WriteFile(path, buildFixture(t), 0o644))
		t.Fatalf("%s was missing, and has been written: commit it", path)
	}
	testenv.RequireNoError(t, err)

	store := openOnTestClock(t, testenv.StartRedis(t).URL)
	for line := range strings.Lines(string(fixture)) {
		var command, key, value, member string
		fieldCount, _ := fmt.Sscanf(line, "%s %s %q %q", &command, &key, &value, &member) // Redis rejects a command with too few
		testenv.RequireNoError(t, store.client.Do(t.Context(), []any{command, key, value, member}[:fieldCount]...).Err())
	}
	worker := startWorker(t, store, longTimeout, fixtureRules)
	testenv.WaitUntil(t, "the fixture's worker is a member", func() bool { return worker.Status().Workers == 2 })
	for i, algorithm := range rateAlgorithmFields {
		if actual := readUsage(t, worker, limiter.Request{Tenant: "acme", Tier: strconv.Itoa(i)}); actual != 8 {
			t.Errorf("%s: usage = %d, expected 8", algorithm, actual)
		}
	}
	if actual := readUsage(t, worker, limiter.Request{Key: "k"}); actual != 2 {
		t.Errorf("%d slots are held, expected 2", actual)
	}
	for name, expected := range map[string]bool{"settled": false, "unsettled": true} {
		counted, err := worker.Settle(t.Context(), limiter.Settlement{Ticket: store.client.Get(t.Context(), name).Val()})
		if err != nil || counted != expected {
			t.Errorf("the %s ticket: counted = %t, error = %v, expected %t", name, counted, err, expected)
		}
	}
	if actual := readUsage(t, worker, limiter.Request{Key: "k"}); actual != 1 {
		t.Errorf("%d slots are held after settling, expected 1", actual)
	}
}

// buildFixture uses a part of each limit on a stopped clock, and returns commands that restore the result.
func buildFixture(t *testing.T) []byte {
	ctx, store := t.Context(), openOnTestClock(t, testenv.StartRedis(t).URL)
	client := store.client
	testenv.RequireNoError(t, client.Set(ctx, "clock", 1_800_000_000_000_000, 0).Err())
	f := &fleet{t: t, workers: []*limiter.Limiter{startWorker(t, store, longTimeout, fixtureRules)}}
	for i := range rateAlgorithmFields {
		f.expectAdmitted(1, 1, limiter.Request{Tenant: "acme", Tier: strconv.Itoa(i)})
		f.expectAdmitted(1, 1, limiter.Request{Tenant: "acme", Tier: strconv.Itoa(i), Cost: 7})
	}
	holders := f.expectAdmitted(3, 3, limiter.Request{Key: "k"})
	_, err := f.workers[0].Settle(ctx, limiter.Settlement{Ticket: holders[0].Ticket})
	testenv.RequireNoError(t, err)
	testenv.RequireNoError(t, client.MSet(ctx, "settled", holders[0].Ticket, "unsettled", holders[1].Ticket).Err())

	var commands []byte
	for _, key := range slices.Sorted(slices.Values(client.Keys(ctx, "*").Val())) {
		switch client.Type(ctx, key).Val() {
		case "string":
			commands = fmt.Appendf(commands, "SET %s %+q\n", key, client.Get(ctx, key).Val())
		case "zset":
			for _, z := range client.ZRangeWithScores(ctx, key, 0, -1).Val() {
				commands = fmt.Appendf(commands, "ZADD %s \"%.0f\" %+q\n", key, z.Score, z.Member)
			}
		}
	}
	return commands
}

// A worker of the first release reads the first 40 bytes of a counter, and writes back only those.
func TestStore_SharesCountersWithReleasedWorkers(t *testing.T) {
	t.Parallel()
	const releasedValueSize = 40
	server := testenv.StartRedis(t)
	for _, algorithm := range []string{"token_bucket", "fixed_window", "sliding_window"} {
		server.Do("FLUSHALL")
		rules := "\n  - {id: r, scope: tenant, algorithm: " + algorithm + ", limit: 10, window: 365d, consistency: strict, overrides: [{match: {tier: pro}, limit: 200}]}"
		f := newFleet(t, server.URL, 1, longTimeout, rules)
		f.expectAdmitted(150, 150, proRequest)
		f.expectAdmitted(0, 1, basicRequest)
		testenv.RequireNoError(t, f.workers[0].Close(t.Context()))

		client := openStore(t, server.URL).client
		key := server.Do("KEYS", "*}a*")
		value := []byte(client.Get(t.Context(), key).Val())
		if used := math.Float64frombits(binary.LittleEndian.Uint64(value)); math.Round(used) != 150 {
			t.Errorf("%s: usage in the released fields = %v, expected 150", algorithm, used)
		}
		testenv.RequireNoError(t, client.Set(t.Context(), key, value[:releasedValueSize], redis.KeepTTL).Err())

		f = newFleet(t, server.URL, 1, longTimeout, rules)
		f.expectAdmitted(0, 1, basicRequest)
		f.expectAdmitted(50, 60, proRequest)
		testenv.RequireNoError(t, f.workers[0].Close(t.Context()))
	}
}
