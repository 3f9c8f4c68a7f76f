package main

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/rule"
)

// withYearlyWindow keeps counters from refilling, and so from being evicted, during a run.
var withYearlyWindow = withLimit(perMinuteLimit, "365d")

// fillKeys checks each key once, one batch at a time, and returns the latency of each batch.
func fillKeys(ctx context.Context, w *worker, keys int) (latencies []time.Duration, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	call, err := viaBatch(1)(w).dial(ctx)
	for next := permuteKeys(keys); err == nil && len(latencies)*batchSize < keys; {
		start := time.Now()
		_, _, err = call(next)
		latencies = append(latencies, time.Since(start))
	}
	return latencies, err
}

// startFilledWorker starts a worker and fills it with -many-keys counters.
func startFilledWorker(entry entryPoint) starter {
	return func(h *harness) (target, error) {
		t, err := startWeir(buildRules(1, withYearlyWindow), entry)(h)
		if err == nil {
			_, err = fillKeys(h.ctx, t.worker, h.largeKeyCount)
		}
		return t, err
	}
}

// measureWorkerMemory measures the bytes per key in a worker, and the latency of batches while its table grows.
func measureWorkerMemory(h *harness) (result, error) {
	return h.runSession(startWeir(buildRules(1, withYearlyWindow), viaCheck(1)), func(t target, _ []caller) (r result, err error) {
		before, err := t.worker.readMetricsAfterGC()
		if err != nil {
			return r, err
		}
		latencies, err := fillKeys(h.ctx, t.worker, h.largeKeyCount)
		if err != nil {
			return r, err
		}
		after, err := t.worker.readMetricsAfterGC()
		increase := func(name string) float64 { return after[name] - before[name] }
		r = computePercentiles(latencies)
		r.KeyCount = increase("weir_keys")
		r.HeapBytes = increase("go_memstats_heap_alloc_bytes") / r.KeyCount
		r.ResidentBytes = increase("process_resident_memory_bytes") / r.KeyCount
		return r, err
	})
}

// newRedisMemoryRow measures the bytes per key in Redis. The rule is strict, so that every key is written at once.
func newRedisMemoryRow(algorithm rule.Algorithm) row {
	set := buildRules(1, withYearlyWindow, withConsistency(rule.Strict), withAlgorithm(algorithm))
	return row{string(algorithm), func(h *harness) (result, error) {
		return h.runSession(startWeir(set, viaBatch(1)), func(t target, _ []caller) (r result, err error) {
			store := redis.NewClient(&redis.Options{Addr: t.worker.redisAddress})
			defer store.Close()
			before, err1 := readUsedMemory(h.ctx, store)
			_, err2 := fillKeys(h.ctx, t.worker, min(defaultKeyCount, h.largeKeyCount))
			after, err3 := readUsedMemory(h.ctx, store)
			r.KeyCount = float64(min(defaultKeyCount, h.largeKeyCount))
			r.RedisBytes = (after - before) / r.KeyCount
			return r, errors.Join(err1, err2, err3)
		})
	}}
}

// readUsedMemory excludes client buffers.
func readUsedMemory(ctx context.Context, store *redis.Client) (float64, error) {
	info, err := store.InfoMap(ctx, "memory").Result()
	used, _ := strconv.ParseFloat(strings.TrimSpace(info["Memory"]["used_memory"]), 64)
	clients, _ := strconv.ParseFloat(strings.TrimSpace(info["Memory"]["mem_clients_normal"]), 64)
	return used - clients, err
}
