package redisstore

import (
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
	"github.com/weir-limiter/weir/rule"
)

func TestLogWindow_RollbackFindsUsage(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		b.run(t, monday, func(f *virtualFleet) {
			f.setRule(newTenantRule(rule.SlidingLog, 20, "1m"))
			f.expectAdmitted(6, 6, basicRequest)
			time.Sleep(10 * time.Second)
			ticket := f.spend(9, basicRequest)

			f.setRule(newTenantRule(rule.SlidingLog, 20, "1s"))
			f.expectRemaining(11, basicRequest)
			time.Sleep(15 * time.Second) // past the TTL of the short window, and a sweep
			f.settle(limiter.Settlement{Ticket: ticket, Cost: new(int64(5))})
			f.expectRemaining(20, basicRequest)
			f.expectAdmitted(2, 2, basicRequest)
			time.Sleep(5 * time.Second)
			f.restartWorker(0)

			f.setRule(newTenantRule(rule.SlidingLog, 20, "25s"))
			f.expectRemaining(13, basicRequest)
			f.setRule(newTenantRule(rule.SlidingLog, 20, "1m"))
			f.expectAdmitted(7, 10, basicRequest)
			time.Sleep(30*time.Second - time.Millisecond)
			f.expectRemaining(0, basicRequest)
			time.Sleep(time.Millisecond)
			f.expectRemaining(6, basicRequest)
		})
	})
}

func TestLogWindow_RollbackUnderOverride(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b *backend) {
		b.run(t, monday, func(f *virtualFleet) {
			override := rule.Override{Match: proMatch, Limit: 50}
			f.setRule(newTenantRule(rule.SlidingLog, 3, "1h", override))
			f.expectAdmitted(40, 40, proRequest)
			f.expectAdmitted(0, 1, basicRequest)
			f.setRule(newTenantRule(rule.SlidingLog, 3, "1s"))
			for range 2 {
				time.Sleep(3 * time.Second)
				f.expectAdmitted(3, 5, basicRequest)
			}
			f.setRule(newTenantRule(rule.SlidingLog, 3, "1h", override))
			f.expectAdmitted(0, 3, basicRequest)
			f.expectAdmitted(4, 10, proRequest)
		})
	})
}

// storedLog is one sliding log in Redis, whose events a test writes as the first release does: without a header.
type storedLog struct {
	t        *testing.T
	server   *testenv.RedisServer
	store    *Store
	key      string
	sequence uint64
}

// newStoredLog writes eventCount events of the given cost under a window of an hour. The newest recentCount are a
// minute old, and the others half an hour.
func newStoredLog(t *testing.T, eventCount, recentCount int, cost float64) *storedLog {
	server := testenv.StartRedis(t)
	log := &storedLog{t: t, server: server, store: openStore(t, server.URL), key: formatKey(0, logKey, 1)}
	members := []redis.Z{{Member: "total", Score: -cost * float64(eventCount)}}
	now := time.Now()
	for i := range eventCount {
		id, age := strconv.Itoa(10_000_000+i), 30*time.Minute
		if i < recentCount {
			age = time.Minute
		}
		members = append(members, redis.Z{Member: id, Score: float64(now.Add(-age).UnixMicro() - int64(i))})
		if cost != 1 {
			members = append(members, redis.Z{Member: "cost" + id, Score: -cost})
		}
	}
	testenv.RequireNoError(t, log.store.client.ZAdd(t.Context(), log.key, members...).Err())
	testenv.RequireNoError(t, log.store.client.PExpireAt(t.Context(), log.key, now.Add(59*time.Minute+time.Second)).Err())
	return log
}

// expectUsage reads the log under window, and bounds the commands that this takes.
func (log *storedLog) expectUsage(expected float64, window time.Duration) {
	log.t.Helper()
	const maxCommandCount = 5100 // one command to read each of 2,000 events, and three to remove each of 1,000
	log.server.Do("CONFIG", "RESETSTAT")
	log.sequence++
	limit := algorithm.Limit{Kind: algorithm.SlidingLog, Amount: 100_000, Capacity: 100_000, Window: algorithm.MicrosOf(window)}
	batch := storeproto.Batch{Sequence: log.sequence, Counters: []storeproto.Counter{{ID: hashtable.ID{Key: 1}, Limit: limit}}}
	testenv.RequireNoError(log.t, log.store.Exchange(log.t.Context(), &batch))
	commandCount, err := strconv.Atoi(regexp.MustCompile(`total_commands_processed:(\d+)`).FindStringSubmatch(log.server.Do("INFO", "stats"))[1])
	testenv.RequireNoError(log.t, err)
	if used := batch.Counters[0].State.Used; used != expected || commandCount > maxCommandCount {
		log.t.Fatalf("window %s: usage %v in %d commands, expected %v in at most %d", window, used, commandCount, expected, maxCommandCount)
	}
}

func TestLogWindow_LongLogTakesBoundedCommands(t *testing.T) {
	const eventCount, recentCount = 20_000, 3000
	for _, cost := range []float64{1, 5} {
		log := newStoredLog(t, eventCount, recentCount, cost)
		for range 20 { // the last runs have read all costs
			log.expectUsage(cost*recentCount, 10*time.Minute)
		}
		log.expectUsage(0, time.Second)
		log.expectUsage(cost*eventCount, time.Hour)
	}
}

func TestLogWindow_ExpiryBacklogTakesBoundedCommands(t *testing.T) {
	const eventCount, recentCount, cost = 5000, 10, 5
	log := newStoredLog(t, eventCount, recentCount, cost)
	ctx, client := t.Context(), log.store.client
	// One recent event costs 100 more. The TTL is within a window of 10 minutes, so that window is no change.
	testenv.RequireNoError(t, client.ZIncrBy(ctx, log.key, -100, "cost10000000").Err())
	testenv.RequireNoError(t, client.ZIncrBy(ctx, log.key, -100, "total").Err())
	testenv.RequireNoError(t, client.PExpire(ctx, log.key, 5*time.Minute).Err())
	for range 6 {
		log.expectUsage(cost*recentCount+100, 10*time.Minute)
	}
	if actual, expected := client.ZCard(ctx, log.key).Val(), int64(2*recentCount+2); actual != expected {
		t.Errorf("%d members are left, expected %d: the recent events, their costs, the total and the header", actual, expected)
	}
}

func TestLogWindow_ReleasedWorkerExpiresRetainedEvents(t *testing.T) {
	log := newStoredLog(t, 10, 4, 1)
	ctx, client := t.Context(), log.store.client
	testenv.RequireNoError(t, client.ZAdd(ctx, log.key, redis.Z{Member: "cost10000000", Score: -3}, redis.Z{Member: "total", Score: -12}).Err())
	log.expectUsage(6, 10*time.Minute)

	expiredUntil := strconv.FormatInt(time.Now().Add(-10*time.Minute).UnixMicro(), 10)
	removedCount := client.ZRemRangeByScore(ctx, log.key, "1", expiredUntil).Val()
	if total := -client.ZIncrBy(ctx, log.key, float64(removedCount), "total").Val(); total != 6 {
		t.Errorf("total that a released worker computes = %v, expected 6", total)
	}
	log.expectUsage(6, 10*time.Minute)
	log.expectUsage(6, time.Hour)
}
