package periodic_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
)

func TestRunWithTrigger_CallsOnTicksAndTriggersUntilCanceled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
		defer cancel()
		trigger := make(chan struct{})
		time.AfterFunc(13*time.Second, func() { trigger <- struct{}{} })
		start := time.Now()
		var callTimes []time.Duration
		periodic.RunWithTrigger(ctx, 10*time.Second, trigger, func() { callTimes = append(callTimes, time.Since(start)) })
		if expected := []time.Duration{10 * time.Second, 13 * time.Second, 20 * time.Second}; !slices.Equal(callTimes, expected) {
			t.Errorf("call times = %v, expected %v", callTimes, expected)
		}
	})
}
