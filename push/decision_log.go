package push

import (
	"context"
	"time"

	"github.com/weir-limiter/weir/internal/periodic"
)

const (
	// decisionLogInterval lets the log's buffer of 4,096 decisions pass about 80,000 per second.
	decisionLogInterval = 50 * time.Millisecond
	// decisionLogCloseTimeout keeps an output that blocks from delaying a shutdown.
	decisionLogCloseTimeout = 500 * time.Millisecond
)

// startDecisionLog flushes the decision log periodically, and a last time when the returned function is called.
func (a *Agent) startDecisionLog() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	wasFailing := false
	flushLog := func() {
		err := a.decisionLog.Flush()
		if err != nil && !wasFailing {
			a.log.Error("cannot write the decision log; its lines are dropped", "error", err)
		}
		wasFailing = err != nil
	}
	go func() {
		defer close(done)
		periodic.Run(ctx, decisionLogInterval, flushLog)
		flushLog()
	}()
	return func() {
		cancel()
		select {
		case <-done:
		case <-time.After(decisionLogCloseTimeout):
		}
	}
}
