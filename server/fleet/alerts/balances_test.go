package alerts

import (
	"slices"
	"testing"

	"github.com/weir-limiter/weir/server/model"
)

func TestSelectWorker_TriesSameRegionAfterUnansweredQuery(t *testing.T) {
	index := newWorkerIndex([]model.Worker{
		{ID: "other-region", Region: "us"}, {ID: "source", Region: "eu"}, {ID: "neighbor", Region: "eu"}, {ID: "failed", Region: "eu", Error: "unknown field"},
	})
	quota := &quotaAlert{latest: &reading{Worker: "source"}}
	var actual []string
	for quota.unansweredCount = range 4 {
		actual = append(actual, index.selectWorker(quota).ID)
	}
	if expected := []string{"source", "neighbor", "source", "neighbor"}; !slices.Equal(actual, expected) {
		t.Errorf("workers = %q, expected %q", actual, expected)
	}
}
