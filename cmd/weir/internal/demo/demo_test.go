package demo

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

// decisionCounter counts refusals by rule, and decisions by priority.
type decisionCounter struct {
	mu     sync.Mutex
	counts map[string]int
}

func (c *decisionCounter) Corrected(limiter.Correction) {}

func (c *decisionCounter) Decided(event *limiter.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[fmt.Sprint("allowed ", event.Decision.Allowed)]++
	c.counts[fmt.Sprint(event.Decision.Reason, " ", event.Decision.Priority)]++
	for _, outcome := range event.Rules {
		if outcome.Refusal != "" {
			c.counts[outcome.Rule.ID]++
		}
	}
}

func TestGenerateTraffic_TriggersEveryRuleInFirstMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		counter := &decisionCounter{counts: map[string]int{}}
		engine := limiter.New(limiter.Config{Observer: counter})
		defer engine.Close(t.Context())
		if err := engine.SetRules(LoadRules()...); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		generateTraffic(ctx, func(request limiter.Request) {
			if _, err := engine.Check(t.Context(), request); err != nil {
				t.Error(err)
			}
		})
		for _, refusal := range []string{"free-plan", "per-key", "search-per-user", "reports", "login", "pro-plan-trial", "shed low", "banned normal"} {
			if counter.counts[refusal] == 0 {
				t.Errorf("count of %q = 0, expected refusals", refusal)
			}
		}
		if counter.counts["shed critical"] > 0 || counter.counts["allowed true"] < 2*counter.counts["allowed false"] {
			t.Errorf("counts = %v, expected no critical request shed and at least two thirds allowed", counter.counts)
		}
	})
}
