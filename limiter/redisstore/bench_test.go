package redisstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// costWorkload is what a batch does with each of its counters.
type costWorkload struct {
	name          string
	kind          algorithm.Kind
	hasOperations bool
	// isReused makes batches cycle through reusedCounterCount counters, of which the worker has replicas.
	isReused bool
}

// reusedCounterCount gives each counter several operations in a run of a few hundred batches.
const reusedCounterCount = 2048

// BenchmarkRedisCost reports Redis's own CPU time and memory for each counter in a batch.
func BenchmarkRedisCost(b *testing.B) {
	workloads := []costWorkload{
		{name: "reports"},
		{name: "operations", hasOperations: true},
		{name: "operations on used counters", hasOperations: true, isReused: true},
		{name: "log operations", kind: algorithm.SlidingLog, hasOperations: true},
		{name: "log operations on used counters", kind: algorithm.SlidingLog, hasOperations: true, isReused: true},
	}
	for _, cluster := range []bool{false, true} {
		for _, size := range []int{1, 64} {
			for _, workload := range workloads {
				b.Run(fmt.Sprintf("cluster=%v/%d %s", cluster, size, workload.name), func(b *testing.B) { measureCost(b, cluster, size, workload) })
			}
		}
	}
}

// addCounter adds the counter with the given key to batch.
func (w costWorkload) addCounter(batch *storeproto.Batch, key uint64) {
	counter := storeproto.Counter{Limit: algorithm.Limit{Kind: w.kind, Amount: 10, Capacity: 10, MaxDebt: 100, Window: 86_400 * algorithm.Second}}
	if w.isReused {
		key %= reusedCounterCount
		counter.Replica = storeproto.Replica{Used: 1, At: algorithm.Micros(time.Now().UnixMicro())}
	}
	random := rand.NewPCG(key, 0)
	counter.ID = hashtable.ID{Key: random.Uint64(), HashTag: uint16(random.Uint64() % hashtable.HashTagCount)}
	if w.hasOperations {
		operands := []storeproto.Operand{{CounterIndex: len(batch.Counters), Cost: 1}}
		batch.Operations = append(batch.Operations, storeproto.Operation{HashTag: counter.ID.HashTag, EventID: rand.Uint64(), Operands: operands})
	} else {
		counter.Spent = 1
	}
	batch.Counters = append(batch.Counters, counter)
}

func measureCost(b *testing.B, cluster bool, size int, workload costWorkload) {
	store, admin := startMeasuredRedis(b, cluster)
	info := func(field string) float64 {
		_, rest, _ := strings.Cut(admin.Info(context.Background()).Val(), "\n"+field+":")
		value, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		if err != nil {
			b.Fatal(err)
		}
		return value
	}
	cpu, memory := info("used_cpu_sys")+info("used_cpu_user"), info("used_memory")
	var batch storeproto.Batch
	for b.Loop() {
		batch = storeproto.Batch{Sequence: batch.Sequence + 1}
		for i := range size {
			workload.addCounter(&batch, batch.Sequence*uint64(size)+uint64(i))
		}
		if err := store.Exchange(context.Background(), &batch); err != nil {
			b.Fatal(err)
		}
	}
	counters := float64(b.N * size)
	b.ReportMetric(1e6*(info("used_cpu_sys")+info("used_cpu_user")-cpu)/counters, "redis-µs/counter")
	if !workload.isReused {
		b.ReportMetric((info("used_memory")-memory)/counters, "redis-B/counter")
	}
}

// startMeasuredRedis starts one node, which as a Cluster holds every slot.
func startMeasuredRedis(b *testing.B, cluster bool) (*Store, *redis.Client) {
	scheme, args := "redis://", []string(nil)
	if cluster {
		scheme, args = "redis+cluster://", []string{"--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(testenv.ReservePort(b)), "--cluster-announce-ip", "127.0.0.1"}
	}
	server := testenv.StartRedis(b, args...)
	admin := redis.NewClient(&redis.Options{Addr: server.Addr})
	if cluster {
		admin.ClusterAddSlotsRange(context.Background(), 0, 16383)
		testenv.WaitUntil(b, "the Cluster is up", func() bool {
			return strings.Contains(admin.ClusterInfo(context.Background()).Val(), "cluster_state:ok")
		})
	}
	store, err := Open(scheme + server.Addr)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _, _ = store.Close(), admin.Close() })
	return store, admin
}
