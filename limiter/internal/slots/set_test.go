package slots

import (
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
)

func TestComputeEndpointClass_IgnoresIDs(t *testing.T) {
	user, otherUser, report := ComputeEndpointClass("GET", "/users/1"), ComputeEndpointClass("GET", "/users/a7"), ComputeEndpointClass("GET", "/reports/1")
	if user != otherUser || user == report {
		t.Errorf("classes = %d, %d and %d, expected only the first two to be equal", user, otherUser, report)
	}
}

func TestFindOrCreate_IsBoundedUntilIdlePoolsAreSwept(t *testing.T) {
	set := NewSet(SetConfig{})
	config := Config{RuleID: "backend", Limit: 2, Min: 1, Max: 4, IsAdaptive: true, Lease: 60 * algorithm.Second}
	for key := range uint64(MaxPools) {
		set.FindOrCreate(hashtable.ID{Key: key + 1}, &config, 0)
	}
	busyID, newID := hashtable.ID{Key: 1}, hashtable.ID{Key: MaxPools + 1}
	set.Find(busyID).Acquire(&Request{Count: 1}, 1, 0, 0)
	if set.FindOrCreate(newID, &config, 0) != nil {
		t.Fatalf("got pool %d, expected none", MaxPools+1)
	}
	set.Sweep(func(string) bool { return true }, 2*reportLinger)
	if len(set.pools) != 1 || set.Find(busyID) == nil {
		t.Errorf("%d pools are left, expected only the one that holds a slot", len(set.pools))
	}
}
