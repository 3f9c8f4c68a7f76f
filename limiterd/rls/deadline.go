package rls

import (
	"context"
	"sync"
	"time"
)

// defaultTimeout applies to a call without a deadline. It is below Envoy's default timeout of 20 ms.
const defaultTimeout = 15 * time.Millisecond

// replyTimeDivisor reserves a quarter of a call's remaining time for the reply: 5 ms of Envoy's default timeout,
// which is several round trips within a data center.
const replyTimeDivisor = 4

// shortenedContext is a call's context with an earlier deadline, so that the reply arrives in time. Envoy admits a
// request whose call times out, even under a rule that fails closed. Few checks wait for the store, so the clock is
// read and the timer created on first use.
type shortenedContext struct {
	context.Context
	once      sync.Once
	shortened context.Context
	cancel    context.CancelFunc
}

func shortenDeadline(ctx context.Context) *shortenedContext { return &shortenedContext{Context: ctx} }

func (c *shortenedContext) startTimer() context.Context {
	c.once.Do(func() {
		remaining := defaultTimeout
		if deadline, ok := c.Context.Deadline(); ok {
			remaining = time.Until(deadline)
		}
		c.shortened, c.cancel = context.WithTimeout(c.Context, remaining-remaining/replyTimeDivisor)
	})
	return c.shortened
}

func (c *shortenedContext) Deadline() (time.Time, bool) { return c.startTimer().Deadline() }
func (c *shortenedContext) Done() <-chan struct{}       { return c.startTimer().Done() }
func (c *shortenedContext) Err() error                  { return c.startTimer().Err() }

func (c *shortenedContext) stopTimer() {
	c.once.Do(func() { c.shortened = c.Context })
	if c.cancel != nil {
		c.cancel()
	}
}
