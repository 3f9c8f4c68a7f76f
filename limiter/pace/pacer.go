package pace

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/quotaheader"
)

const (
	// probeTimeout is how long requests wait for a response in flight before another is sent as a probe.
	// It equals the resolution of the reset header.
	probeTimeout = time.Second
	// penaltyRequests is the number of requests after a 429 for which refill is not assumed to be
	// continuous. Testing that assumption costs one or two 429s, which 500 keeps under 0.5%.
	penaltyRequests = 500
	// penaltyFactor multiplies refillUnits after a 429, so that two 429s cover a limit of up to 256.
	penaltyFactor = 16
)

// pacer delays the requests that share one quota.
//
// It sends while the responses so far guarantee remaining quota. Otherwise it sends one request as a probe:
// after the refill time of one unit if refill is continuous, or later, up to the full reset, if a 429
// has shown that it is not.
type pacer struct {
	// queueHead is a semaphore held by the oldest waiting request, so that requests are sent in FIFO order.
	queueHead chan struct{}
	// updated wakes that request after a response.
	updated chan struct{}

	mu                        sync.Mutex
	sentCount, completedCount int64
	// sendLimit is the value that sentCount can reach without a 429.
	sendLimit int64
	// isUnlimited is set while the server reports no limit.
	isUnlimited bool
	// refillUnits is the number of units of continuous refill to wait for once the quota is exhausted.
	// It returns to 1 when sentCount reaches penaltyEnd.
	refillUnits float64
	penaltyEnd  int64
	// probeAt is when a request may be sent beyond sendLimit. It is never before exhaustedUntil.
	probeAt, exhaustedUntil time.Time
	// resetAt is when the last reported quota is full again, and blockedUntil is the end of a Retry-After.
	resetAt, blockedUntil time.Time
}

func newPacer() *pacer {
	return &pacer{queueHead: make(chan struct{}, 1), updated: make(chan struct{}, 1), refillUnits: 1}
}

// waitToSend blocks until a request may be sent, and returns the number of requests completed by then.
func (p *pacer) waitToSend(ctx context.Context, maxWait time.Duration) (completedBefore int64, err error) {
	select {
	case p.queueHead <- struct{}{}:
		defer func() { <-p.queueHead }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	for {
		completedBefore, delay := p.tryReserve(time.Now())
		if delay <= 0 {
			return completedBefore, nil
		}
		if delay > max(maxWait, probeTimeout) {
			return 0, &WaitError{Wait: delay}
		}
		select {
		case <-time.After(delay):
		case <-p.updated:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// tryReserve counts a request as sent, unless it returns a positive delay.
func (p *pacer) tryReserve(now time.Time) (completedBefore int64, delay time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delay = p.blockedUntil.Sub(now)
	if !p.isUnlimited && p.sentCount >= p.sendLimit {
		delay = max(delay, p.probeAt.Sub(now))
	}
	if delay <= 0 {
		p.sentCount++
		p.probeAt = now.Add(probeTimeout)
	}
	return p.completedCount, delay
}

// result is the outcome of one request.
type result struct {
	// completedBefore is the number of requests that had completed when it was sent.
	completedBefore int64
	quota           quotaheader.Quota
	hasQuota        bool
	isRejected      bool // the status was 429
	isFailed        bool // there was no response
	retryAfter      time.Duration
}

func (p *pacer) recordResult(r result, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.completedCount++
	if r.isRejected {
		p.applyPenaltyLocked(r.retryAfter, now)
	}
	switch {
	case r.retryAfter > 0:
		p.sendLimit = p.sentCount
		p.isUnlimited = false
		p.blockedUntil = maxTime(p.blockedUntil, now.Add(r.retryAfter))
	case r.hasQuota:
		p.applyQuotaLocked(r, now)
	case !r.isFailed && !r.isRejected && !now.Before(p.resetAt):
		p.isUnlimited = true
	}
	p.probeAt = p.exhaustedUntil
	if p.completedCount < p.sentCount {
		p.probeAt = maxTime(p.probeAt, now.Add(probeTimeout))
	}
	select {
	case p.updated <- struct{}{}:
	default:
	}
}

// applyPenaltyLocked lengthens the delay after an exhausted quota: by penaltyFactor if retryAfter shows
// that some quota returns before the reset, and otherwise to the full reset.
func (p *pacer) applyPenaltyLocked(retryAfter time.Duration, now time.Time) {
	p.penaltyEnd = p.sentCount + penaltyRequests
	if retryAfter > 0 && now.Add(retryAfter+time.Second).Before(p.resetAt) {
		p.refillUnits *= penaltyFactor
	} else {
		p.refillUnits = math.Inf(1)
	}
}

func (p *pacer) applyQuotaLocked(r result, now time.Time) {
	quota := r.quota
	// Every request that overlapped this one may have been counted after it. Responses arrive in any order,
	// so the highest such bound holds, unless other clients have used the quota meanwhile.
	guaranteed := max(p.sendLimit, r.completedBefore+1+quota.Remaining)
	p.sendLimit = min(guaranteed, p.sentCount+quota.Remaining)
	p.isUnlimited = false
	p.resetAt = now.Add(quota.Reset)
	if p.sentCount >= p.penaltyEnd {
		p.refillUnits = 1
	}
	if quota.Remaining == 0 {
		resetFraction := min(p.refillUnits/float64(quota.Limit), 1)
		p.exhaustedUntil = now.Add(time.Duration(float64(quota.Reset) * resetFraction))
	} else if p.sentCount < p.sendLimit {
		p.exhaustedUntil = now
	}
}

// isEvictable reports whether p has no requests and all of its state has expired.
func (p *pacer) isEvictable(now time.Time) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sentCount == p.completedCount && len(p.queueHead) == 0 && now.After(p.resetAt) && now.After(p.blockedUntil)
}

func maxTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
