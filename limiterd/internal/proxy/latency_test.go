package proxy

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiterd/internal/testclient"
)

func TestTimedLimiter_OmitsQueuedChecks(t *testing.T) {
	// The chance that none of so many checks is sampled is below 1e-28.
	const checkCount = 1000
	const rules = `rules: [{id: paced, scope: key, algorithm: gcra, limit: 100, window: 1s, queue: {max_wait: 1s}}]`
	synctest.Test(t, func(t *testing.T) {
		var sampleCount int
		var longest time.Duration
		timed := timedLimiter{testclient.NewLimiter(t, rules), func(latency time.Duration) {
			sampleCount++
			longest = max(longest, latency)
		}}
		for range checkCount {
			for _, request := range []limiter.Request{{Key: "paced"}, {}} { // the rule does not apply to the second
				if decision, err := timed.Check(t.Context(), request); err != nil || !decision.Allowed {
					t.Fatalf("decision = %+v, error = %v, expected an admission", decision, err)
				}
			}
		}
		if sampleCount == 0 || longest != 0 {
			t.Errorf("samples = %d and the longest = %s, expected some, all of 0s in virtual time", sampleCount, longest)
		}
	})
}
