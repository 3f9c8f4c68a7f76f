package redisstore

import (
	"context"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/memstore"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// testClockLua makes the script read its time from the key 'clock', and expire keys by that time too.
const testClockLua = `
local test_now = tonumber(redis.call('GET', 'clock'))
local function test_call(command, key, ...)
  if command == 'TIME' then return {math.floor(test_now / 1e6), test_now % 1e6} end
  local expires_at = redis.call('HGET', 'expiries', key)
  if expires_at and tonumber(expires_at) <= test_now then
    redis.call('DEL', key)
    redis.call('HDEL', 'expiries', key)
  end
  local args = {...}
  if command == 'PEXPIRE' then return redis.call('HSET', 'expiries', key, test_now + 1000 * args[1]) end
  if command ~= 'SET' then return redis.call(command, key, ...) end
  local ttl = table.remove(args)
  assert(table.remove(args) == 'PX')
  local done = redis.call('SET', key, unpack(args))
  if done then redis.call('HSET', 'expiries', key, test_now + 1000 * ttl) end
  return done
end
`

func openOnTestClock(t *testing.T, url string) *Store {
	s := openStore(t, url)
	s.script = redis.NewScript(testClockLua + strings.Replace(buildScript(), "struct.unpack, redis.call", "struct.unpack, test_call", 1))
	return s
}

func drawLimit(t *rapid.T, kind algorithm.Kind) algorithm.Limit {
	l := algorithm.Limit{
		Kind:   kind,
		Amount: float64(rapid.SampledFrom([]int64{1, 3, 10, 17, 1000, 1e9, 1e15}).Draw(t, "amount")),
		Window: rapid.SampledFrom([]algorithm.Micros{algorithm.Second, 7 * algorithm.Second, 86400 * algorithm.Second}).Draw(t, "window"),
		Origin: rapid.SampledFrom([]algorithm.Micros{0, 1_800_000_003 * algorithm.Second}).Draw(t, "origin"),
	}
	l.Capacity, l.MaxDebt = l.Amount, 10*l.Amount
	l.IsCalendar = kind == algorithm.FixedWindow && rapid.Bool().Draw(t, "calendar")
	if kind == algorithm.Bucket {
		l.Capacity = rapid.SampledFrom([]float64{1, l.Amount, 2 * l.Amount}).Draw(t, "capacity")
	}
	return l
}

func drawCounter(t *rapid.T, key int, limit algorithm.Limit, now algorithm.Micros) storeproto.Counter {
	amount := rapid.SampledFrom([]float64{0, 0, 1, 2, 9, 700})
	c := storeproto.Counter{ID: hashtable.ID{Key: uint64(key + 1), HashTag: 7}, Limit: limit, StaleLimit: rapid.Bool().Draw(t, "stale limit")}
	c.Report = storeproto.Report{
		Attempted: amount.Draw(t, "attempted"), Spent: amount.Draw(t, "spent"), SpentPrevious: amount.Draw(t, "spent previous"),
		At: now - algorithm.Micros(rapid.IntRange(-1, 3).Draw(t, "age"))*limit.Window/2, NoDebt: rapid.Bool().Draw(t, "no debt"),
	}
	c.LimitChangedAt = rapid.SampledFrom([]algorithm.Micros{0, now - algorithm.Second/2, now + 1}).Draw(t, "limit changed at")
	c.Replica = storeproto.Replica{Used: amount.Draw(t, "replica used"), Debt: amount.Draw(t, "replica debt"), Previous: amount.Draw(t, "replica previous"), At: c.At}
	c.Refilled = min(c.Spent, amount.Draw(t, "refilled"))
	if entryCount := rapid.SampledFrom([]int{0, 0, 0, 3, 100}).Draw(t, "entryCount"); entryCount > 0 {
		c.DemandTableDecay = algorithm.Second
		for first, i := rapid.IntRange(0, 150).Draw(t, "first entry"), 0; i < entryCount; i++ {
			// Sums of these tie exactly or not at all, so the last digits of exp never decide their order.
			demand := 1 + math.Sqrt(float64((first+i)%11)+math.Pi)
			c.DemandTable = append(c.DemandTable, storeproto.DemandEntry{ID: uint64(first + i), Demand: demand, Weight: float64(min((first+i)/8, 2))})
		}
	}
	return c
}

func drawOperation(t *rapid.T, limits []algorithm.Limit, events *uint64, now algorithm.Micros) storeproto.Operation {
	operation := storeproto.Operation{Type: rapid.SampledFrom([]storeproto.OpType{0, 0, 0, 0, 0, 1, 1, 2}).Draw(t, "type"), HashTag: 7}
	costs, modes := []float64{0, 1, 1, 2, 5}, []storeproto.Mode{storeproto.Enforced, storeproto.Enforced, storeproto.Advisory, storeproto.Forced}
	*events++
	operation.EventID = *events
	if operation.Type == storeproto.Adjust {
		costs, modes = []float64{-400, -2, -1}, []storeproto.Mode{storeproto.Enforced, storeproto.Unreported}
		if rapid.Bool().Draw(t, "upward") {
			costs = []float64{1, 30}
		} else {
			operation.EventID = rapid.Uint64Range(0, *events).Draw(t, "event")
		}
		operation.ChargedAt = now - algorithm.Micros(rapid.IntRange(0, 9).Draw(t, "charged"))*algorithm.Second
		operation.DedupTTL, operation.TicketID = algorithm.Micros(rapid.IntRange(0, 1).Draw(t, "dedup TTL"))*5*algorithm.Second, rapid.Uint64Range(1, 3).Draw(t, "ticket")
	}
	for _, counter := range rapid.SliceOfNDistinct(rapid.IntRange(0, len(limits)-1), 1, len(limits), rapid.ID).Draw(t, "operands") {
		operation.Operands = append(operation.Operands, storeproto.Operand{
			CounterIndex: counter, Mode: rapid.SampledFrom(modes).Draw(t, "mode"),
			Cost: rapid.SampledFrom(costs).Draw(t, "cost"), Reserve: rapid.SampledFrom([]float64{0, 0, 1, 2.5}).Draw(t, "reserve"),
		})
		if operand := &operation.Operands[len(operation.Operands)-1]; operand.Cost < 0 && rapid.Bool().Draw(t, "is settlement") {
			operand.IsFailureRefund = limits[counter].Kind != algorithm.Concurrency
			operand.IsSlotRelease = limits[counter].Kind == algorithm.Concurrency && operation.EventID != 0
		}
	}
	return operation
}

func cloneBatch(b storeproto.Batch) storeproto.Batch {
	b.Counters, b.Operations = slices.Clone(b.Counters), slices.Clone(b.Operations)
	for i := range b.Counters {
		b.Counters[i].DemandTable = slices.Clone(b.Counters[i].DemandTable)
	}
	for i := range b.Operations {
		b.Operations[i].Operands = slices.Clone(b.Operations[i].Operands)
	}
	return b
}

// isNearlyEqual allows only for the last digits of exp, which differ between C and Go.
func isNearlyEqual(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Float64:
		return math.Abs(a.Float()-b.Float()) <= 1e-12*math.Abs(a.Float())
	case reflect.Struct:
		for i := range a.NumField() {
			if !isNearlyEqual(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	case reflect.Slice:
		for i := 0; i < a.Len() && a.Len() == b.Len(); i++ {
			if !isNearlyEqual(a.Index(i), b.Index(i)) {
				return false
			}
		}
		return a.Len() == b.Len()
	}
	return a.Equal(b)
}

func TestScript_MatchesMemstore(t *testing.T) {
	s, ctx := openOnTestClock(t, testenv.StartRedis(t).URL), context.Background()
	rapid.Check(t, func(t *rapid.T) {
		s.client.FlushAll(ctx)
		var reference memstore.Store
		var events uint64
		now, latest := 1_800_000_000*algorithm.Second, algorithm.Micros(0)
		limits := make([]algorithm.Limit, 3)
		for i := range limits {
			limits[i] = drawLimit(t, algorithm.Kind(rapid.IntRange(0, 4).Draw(t, "kind")))
		}
		if rapid.Bool().Draw(t, "shares a limit") {
			limits[2] = limits[0]
		}
		earlierLimits := slices.Clone(limits)
		for sequence := range uint64(30) {
			if i := rapid.IntRange(0, 8).Draw(t, "edit"); i < len(limits) {
				limits[i], earlierLimits[i] = earlierLimits[i], limits[i]
				if rapid.Bool().Draw(t, "is new limit") {
					kind := limits[i].Kind
					if !kind.UsesLog() {
						kind = rapid.SampledFrom([]algorithm.Kind{kind, algorithm.Bucket, algorithm.FixedWindow, algorithm.SlidingWindow}).Draw(t, "new kind")
					}
					limits[i] = drawLimit(t, kind)
				}
			}
			b := storeproto.Batch{Worker: rapid.Uint64Range(1, 2).Draw(t, "worker"), Sequence: sequence + 1, Abandoned: rapid.IntRange(0, 9).Draw(t, "abandoned") == 9}
			for i, limit := range limits {
				b.Counters = append(b.Counters, drawCounter(t, i, limit, now))
			}
			for range rapid.IntRange(0, 4).Draw(t, "operations") {
				b.Operations = append(b.Operations, drawOperation(t, limits, &events, now))
			}
			b.Heartbeat.Type = storeproto.HeartbeatType(rapid.IntRange(0, 2).Draw(t, "heartbeat"))
			if b.Heartbeat.Type != storeproto.NoHeartbeat && now >= latest {
				b.Heartbeat.Outbox = []storeproto.ForwardedSettlement{{Worker: 3 - b.Worker, Payload: "payload"}}
				b.Heartbeat.HintsSince = rapid.SampledFrom([]algorithm.Micros{0, now, now - 3*algorithm.Second}).Draw(t, "since")
				for first, i := rapid.Uint64Range(1, 300).Draw(t, "first hint"), rapid.SampledFrom([]uint64{0, 2, 200}).Draw(t, "hints"); i > 0; i-- {
					b.Heartbeat.LowBalanceHints = append(b.Heartbeat.LowBalanceHints, (first+i)*0x9e3779b97f4a7c15)
				}
			} else {
				b.Heartbeat.Type = storeproto.NoHeartbeat
			}
			for range rapid.IntRange(1, 2).Draw(t, "times sent") {
				// Whole milliseconds, which is the resolution of a TTL.
				now += rapid.SampledFrom([]algorithm.Micros{0, 1, 77, 333, 1000, 2500, 15_000, -700}).Draw(t, "step") * algorithm.Millisecond
				latest = max(latest, now)
				s.client.Set(ctx, "clock", int64(now), 0)
				actual, expected := cloneBatch(b), cloneBatch(b)
				if err := s.Exchange(ctx, &actual); err != nil {
					t.Fatal(err)
				}
				if err := reference.Apply(&expected, now); err != nil {
					t.Fatal(err)
				}
				if !isNearlyEqual(reflect.ValueOf(actual), reflect.ValueOf(expected)) {
					t.Fatalf("batch from Redis =\n%+v\nexpected that from memstore:\n%+v", actual, expected)
				}
			}
		}
	})
}

func TestInlineConstants_DeclaredAndShared(t *testing.T) {
	actual := inlineConstants("local LONG = 2 * TTL_GRACE\nlocal short = 1\nreturn KEYS[1], LONG / short")
	if expected := "\nlocal short = 1\nreturn KEYS[1], (2 * (1000000)) / short"; actual != expected {
		t.Errorf("source = %q, expected %q", actual, expected)
	}
}
