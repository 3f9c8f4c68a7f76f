package storesync

import (
	"sync/atomic"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
)

const (
	// baseTimeout is the default timeout of a check, and the longest round trip that checks wait for. It is
	// above the scheduling delays of a saturated host, which reach tens of milliseconds.
	baseTimeout = 100 * algorithm.Millisecond
	// baseExchangeTimeout opens the circuit breaker. It also covers a connection's handshake, which takes
	// about five round trips.
	baseExchangeTimeout = 250 * algorithm.Millisecond
	// longProbeTimeout is the timeout of every fourth probe in an outage, so that a store whose handshake exceeds
	// baseExchangeTimeout is measured too. It bounds the delay in noticing that an outage has ended.
	longProbeTimeout = algorithm.Second
	// minDistantRoundTrip is a tenth of Envoy's default deadline. Below it, a check that misses a deadline is rare.
	minDistantRoundTrip = 2 * algorithm.Millisecond
)

// latencyTracker measures one store shard's round trip. Only that shard's goroutine writes to it.
type latencyTracker struct {
	// roundTrip is the lower of the last two samples, so that one spike changes nothing and a lasting
	// change is followed after two batches.
	roundTrip atomic.Int64
	// inFlightSince is when the batch in flight was sent, and answeredSentAt when the last answered one was. Each is
	// clock.MinTime if there is none.
	inFlightSince, answeredSentAt clock.Timestamp
	lastSample                    algorithm.Micros
}

func (l *latencyTracker) recordSend(now algorithm.Micros) { l.inFlightSince.Store(now) }

func (l *latencyTracker) recordFailure() { l.inFlightSince.Store(clock.MinTime) }

func (l *latencyTracker) recordReply(now algorithm.Micros) {
	sentAt := l.inFlightSince.Load()
	sample := now - sentAt
	l.inFlightSince.Store(clock.MinTime)
	l.roundTrip.Store(int64(min(sample, l.lastSample)))
	l.answeredSentAt.Store(sentAt)
	l.lastSample = sample
}

func (l *latencyTracker) getRoundTrip() algorithm.Micros { return algorithm.Micros(l.roundTrip.Load()) }

func (l *latencyTracker) hasReplied() bool { return l.answeredSentAt.Load() != clock.MinTime }

// getInFlightAge returns the time since the batch in flight was sent, or 0.
func (l *latencyTracker) getInFlightAge(now algorithm.Micros) algorithm.Micros {
	sentAt := l.inFlightSince.Load()
	if sentAt == clock.MinTime {
		return 0
	}
	return max(now-sentAt, 0)
}

// estimateReplyDelay returns the time within which an operation that is enqueued now should get its reply: one
// round trip, or two behind a batch in flight, with 25% for jitter. It ignores how far that batch has got,
// because a burst that is decided partly by the store and partly by shares spends the balance twice.
func (l *latencyTracker) estimateReplyDelay() algorithm.Micros {
	delay := l.getRoundTrip() * 5 / 4
	if l.inFlightSince.Load() != clock.MinTime {
		return 2 * delay
	}
	return delay
}

// getDefaultTimeout covers the longest result of estimateReplyDelay. It is 0 for a store that is too slow to wait for.
func (l *latencyTracker) getDefaultTimeout() algorithm.Micros {
	roundTrip := l.getRoundTrip()
	switch {
	case !l.hasReplied():
		return baseExchangeTimeout
	case roundTrip > baseTimeout:
		return 0
	}
	return max(baseTimeout, roundTrip*5/2+1)
}

// getTimeUntilStall returns the time until the batch in flight counts as the start of an outage. It is 0 or
// less for a stalled shard. The threshold is at least minThreshold.
func (l *latencyTracker) getTimeUntilStall(now, minThreshold algorithm.Micros) algorithm.Micros {
	threshold := max(baseTimeout, l.getRoundTrip()*3/2, minThreshold)
	if !l.hasReplied() {
		threshold = max(threshold, baseExchangeTimeout)
	}
	return threshold - l.getInFlightAge(now)
}

// isOnSchedule reports whether the batch in flight, if any, is explained by the measured round trip.
func (l *latencyTracker) isOnSchedule(now algorithm.Micros) bool {
	return l.hasReplied() && l.getInFlightAge(now) <= 2*l.getRoundTrip()
}

// computeExchangeTimeout returns how long a batch may go unanswered: twice as long as any check waits for it.
func computeExchangeTimeout(roundTrip, explicitTimeout algorithm.Micros) algorithm.Micros {
	return max(baseExchangeTimeout, min(4*roundTrip, 2*longProbeTimeout), 2*explicitTimeout)
}
