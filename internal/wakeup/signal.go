// Package wakeup provides a coalescing notification between goroutines.
package wakeup

import "context"

// Signal wakes one receiving goroutine. Several notifications may coalesce into one wake-up.
type Signal chan struct{}

// NewSignal returns a Signal with no pending notification.
func NewSignal() Signal { return make(Signal, 1) }

// Notify wakes the goroutine that receives from s. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Listen calls handle after each wake-up, until ctx is done.
func (s Signal) Listen(ctx context.Context, handle func()) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s:
			handle()
		}
	}
}
