//go:build chaos

package chaos

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
)

var usedMemoryPattern = regexp.MustCompile(`used_memory:(\d+)`)

// Counters that refill are evicted. Those of a long window stay until the table is full, so the last worker
// receives those, with a table small enough to fill.
func TestSoak_UniqueKeysKeepMemoryBounded(t *testing.T) {
	t.Parallel() // As the only parallel test, it runs alone after all others.
	s := newSystem(t)
	redis := testenv.StartRedis(t)
	server := s.AddServer(testenv.CreateDatabase(t))
	s.addWorker(server.Addr, redis.URL)
	s.addWorker(server.Addr, redis.URL)
	s.addWorker(server.Addr, redis.URL, "--max-keys", "50000")
	s.setRules(`
  - {id: minute, match: {tier: minute}, scope: tenant, limit: 1000, window: 1m}
  - {id: small, match: {tier: small}, scope: tenant, limit: 5, window: 1m}
  - {id: month, match: {tier: month}, scope: tenant, limit: 100000, window: month, algorithm: fixed_window}`)
	flows := []flow{
		{"minute", 3000, useUniqueTenants("minute"), routeTo(0)},
		{"small", 1000, useUniqueTenants("small"), routeTo(1)},
		{"month", 3000, useUniqueTenants("month"), routeTo(2)},
	}

	names := []string{"Redis"}
	for _, n := range s.ListNodes() {
		names = append(names, n.Name)
	}
	const sampleCount = 21
	historyMB := make([][]float64, len(names))
	var checkCount, refusedCount int
	fmt.Fprintf(t.Output(), "megabytes used by %q, and counters on the workers\n", names)
	for sample := range sampleCount {
		all := s.runLoad(*soakDuration/sampleCount, flows...)
		checkCount += len(all)
		refusedCount += all.countRefused()
		redisBytes, err := strconv.ParseFloat(usedMemoryPattern.FindStringSubmatch(redis.Do("INFO", "memory"))[1], 64)
		testenv.RequireNoError(t, err)
		currentMB := []float64{redisBytes / megabyte}
		for _, n := range s.ListNodes() {
			currentMB = append(currentMB, readResidentMB(n))
		}
		for i, used := range currentMB {
			historyMB[i] = append(historyMB[i], used)
		}
		elapsed := *soakDuration * time.Duration(sample+1) / sampleCount
		fmt.Fprintf(t.Output(), "%6s %6.1f %d\n", elapsed.Round(time.Second), currentMB, s.SumWorkerMetric("weir_keys"))
	}
	report(t, refusedCount == 0 && checkCount > 0, "%d of %d new keys were refused", refusedCount, checkCount)
	for i, name := range names {
		middlePeak := slices.Max(historyMB[i][sampleCount/3 : 2*sampleCount/3])
		finalPeak := slices.Max(historyMB[i][2*sampleCount/3:])
		report(t, finalPeak <= 1.1*middlePeak+2, "%s peaked at %.1f MB in the middle third, and at %.1f in the last (at most 10%% and 2 MB more)",
			name, middlePeak, finalPeak)
	}
}
