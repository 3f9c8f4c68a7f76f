package affinity_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/limiter/affinity"
)

func TestPick_BalancedAndStableOnRemoval(t *testing.T) {
	var workers []string
	for i := range 10 {
		workers = append(workers, fmt.Sprintf("10.0.0.%d:8081", i))
	}
	all := affinity.New(workers)
	remainingWorkers := slices.Clone(workers[1:])
	slices.Reverse(remainingWorkers)
	fewer := affinity.New(remainingWorkers)
	load := map[string]int{}
	for i := range 20_000 {
		key := fmt.Sprint("tenant-", i)
		picked := all.Pick(key, 2)
		load[picked[0]]++
		expected := picked[0]
		if expected == workers[0] {
			expected = picked[1]
		}
		if actual := fewer.Pick(key, 1); actual[0] != expected {
			t.Fatalf("%s moved from %v to %v", key, picked, actual)
		}
	}
	for _, worker := range workers {
		if n := load[worker]; n < 1800 || n > 2200 {
			t.Errorf("%s has %d of 20000 keys, expected 1800 to 2200", worker, n)
		}
	}
}

func TestPick_ReachExceedsWorkerCount(t *testing.T) {
	if actual := affinity.New([]string{"a", "b", "a"}).Pick("k", 5); len(actual) != 2 {
		t.Errorf("picked %v, expected 2 workers", actual)
	}
	if actual := affinity.New(nil).Pick("k", 1); len(actual) != 0 {
		t.Errorf("picked %v, expected none", actual)
	}
}
