package traffic

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/server/model"
)

func TestCoverRange_UsesRetainedBucketsExactlyOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		now := time.Unix(rapid.Int64Range(1.8e9, 1.9e9).Draw(t, "now"), 0)
		last := time.Duration(rapid.Int64Range(301, int64(model.Month/time.Second)).Draw(t, "last")) * time.Second
		next := newGrid(now, last, 1).start
		if rapid.Bool().Draw(t, "isStats") {
			next = findRangeStart(now, last)
		}
		end := findMemoryStart(now)
		for _, span := range coverRange(next, end, tiers) {
			oldest := ComputeRetention(now).Tops[span.Step]
			if span.From != next || span.From%span.Step != 0 || span.To%span.Step != 0 || span.From < oldest {
				t.Fatalf("span = %+v, expected an aligned one from %d, not before %d", span, next, oldest)
			}
			next = span.To
		}
		if next < end {
			t.Fatalf("covered up to %d, expected %d", next, end)
		}
	})
}
