package entrypoint

import (
	"log/slog"
	"sync/atomic"
	"time"
)

// logInterval keeps a warning that every request could trigger to 8,640 lines a day.
const logInterval = 10 * time.Second

// LogThrottle limits how often one message is logged. The zero value is ready.
type LogThrottle struct{ lastLoggedAt atomic.Pointer[time.Time] }

// Warn logs the message, unless it did so within the last logInterval.
func (t *LogThrottle) Warn(logger *slog.Logger, message string, args ...any) {
	last := t.lastLoggedAt.Load()
	if last != nil && time.Since(*last) < logInterval {
		return
	}
	if t.lastLoggedAt.CompareAndSwap(last, new(time.Now())) {
		logger.Warn(message, args...)
	}
}
