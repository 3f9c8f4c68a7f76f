// Package periodic runs a task at a fixed interval.
package periodic

import (
	"context"
	"time"
)

// Run calls task once per interval until ctx is done. The first call is one interval after the start. Calls
// never overlap: ticks that elapse during a call are coalesced into one.
func Run(ctx context.Context, interval time.Duration, task func()) {
	RunWithTrigger(ctx, interval, nil, task)
}

// RunWithTrigger is [Run] with an additional call of task for each value received from trigger.
func RunWithTrigger(ctx context.Context, interval time.Duration, trigger <-chan struct{}, task func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-trigger:
		case <-ticker.C:
		}
		task()
	}
}
