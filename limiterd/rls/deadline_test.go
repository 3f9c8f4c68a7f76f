package rls

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestShortenDeadline_LeavesTimeForReply(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		measureWait := func(ctx context.Context) time.Duration {
			start := time.Now()
			shortened := shortenDeadline(ctx)
			defer shortened.stopTimer()
			<-shortened.Done()
			return time.Since(start)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		expectEqual(t, "wait with a timeout of 20 ms", measureWait(ctx), 15*time.Millisecond)
		expectEqual(t, "wait without a deadline", measureWait(t.Context()), 11250*time.Microsecond)
	})
}
