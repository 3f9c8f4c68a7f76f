// Package pace is the client side of a rate limit: an [http.RoundTripper] that delays requests to avoid
// a 429. It works with any server that sends RateLimit headers or Retry-After.
package pace

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/quotaheader"
)

const (
	defaultAttempts = 5
	defaultMaxWait  = 5 * time.Minute
	// The backoff doubles from initialBackoff, so that the default attempts span about 3 s.
	initialBackoff = 200 * time.Millisecond
	maxBackoff     = 30 * time.Second
	// Retries draw on a budget, so that they add at most 20% to the load of a failing server:
	// it holds retryBudget retries, and every requestsPerRetry requests refill one.
	retryBudget      = 20
	requestsPerRetry = 5
	// maxDrainBytes of a rejection's body are read so that its connection can be reused. Error bodies are smaller.
	maxDrainBytes = 4096
	// minSweepSize pacers, about 300 KB, are kept without looking for evictable ones.
	minSweepSize = 1000
)

// Transport paces and retries requests. The zero value is ready, and is safe for concurrent use.
//
// It retries a 429, and a 503 that has Retry-After or responds to a safe method.
// When it cannot retry, it returns that response.
type Transport struct {
	// Base sends the requests. The default is [http.DefaultTransport].
	Base http.RoundTripper
	// Attempts is the maximum number of times that one request is sent. The default is 5.
	Attempts int
	// MaxWait is the maximum delay before a request. The default is five minutes.
	MaxWait time.Duration
	// Partition returns the key of the quota that a request uses. The default is its host and credentials.
	Partition func(*http.Request) string

	mu     sync.Mutex
	pacers map[string]*pacer
	// sweepSize is the size of pacers at which evictable entries are removed.
	sweepSize int
	// retryDebt is the used part of the retry budget, in requests.
	retryDebt int
}

// WaitError is returned, without sending the request, when the quota is exhausted for longer than MaxWait.
type WaitError struct{ Wait time.Duration }

func (e *WaitError) Error() string {
	return fmt.Sprintf("rate limit exhausted for another %s, which exceeds MaxWait", e.Wait.Round(time.Second))
}

// RoundTrip sends r once its quota allows.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	pacer := t.registerRequest(r)
	for attempt := 1; ; attempt++ {
		response, retryAfter, err := t.sendAttempt(pacer, r)
		if err != nil || !isRetryable(r, response, retryAfter) || attempt >= cmp.Or(t.Attempts, defaultAttempts) {
			return response, err
		}
		delay := computeBackoff(attempt, retryAfter)
		if !t.canWait(r.Context(), delay) || !t.spendRetry() {
			return response, nil
		}
		if r = rewindRequest(r); r == nil {
			return response, nil
		}
		_, _ = io.CopyN(io.Discard, response.Body, maxDrainBytes)
		_ = response.Body.Close()
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
			closeBody(r)
			return nil, r.Context().Err()
		}
	}
}

// CloseIdleConnections lets [http.Client.CloseIdleConnections] reach Base.
func (t *Transport) CloseIdleConnections() { (&http.Client{Transport: t.Base}).CloseIdleConnections() }

func (t *Transport) sendAttempt(p *pacer, r *http.Request) (response *http.Response, retryAfter time.Duration, err error) {
	completedBefore, err := p.waitToSend(r.Context(), t.getMaxWait())
	if err != nil {
		closeBody(r)
		return nil, 0, err
	}
	base := t.Base
	if base == nil {
		base = http.DefaultTransport
	}
	response, err = base.RoundTrip(r)
	now := time.Now()
	outcome := result{completedBefore: completedBefore, isFailed: err != nil}
	if err == nil {
		outcome.quota, outcome.hasQuota = quotaheader.Parse(response.Header, time.Now)
		outcome.isRejected = response.StatusCode == http.StatusTooManyRequests
		if outcome.isRejected || response.StatusCode == http.StatusServiceUnavailable {
			outcome.retryAfter = quotaheader.ParseRetryAfter(response.Header, now)
		}
	}
	p.recordResult(outcome, now)
	return response, outcome.retryAfter, err
}

func isRetryable(r *http.Request, response *http.Response, retryAfter time.Duration) bool {
	isSafeMethod := r.Method == "" || r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions
	return response.StatusCode == http.StatusTooManyRequests ||
		response.StatusCode == http.StatusServiceUnavailable && (retryAfter > 0 || isSafeMethod)
}

// computeBackoff is never zero, nor less than retryAfter, and has jitter.
func computeBackoff(attempt int, retryAfter time.Duration) time.Duration {
	half := min(initialBackoff<<min(attempt-1, 10), maxBackoff) / 2
	return max(half, retryAfter) + rand.N(half)
}

// rewindRequest returns r with a fresh body, or nil if its body can't be read retry.
func rewindRequest(r *http.Request) *http.Request {
	if r.Body == nil || r.Body == http.NoBody {
		return r
	}
	if r.GetBody == nil {
		return nil
	}
	body, err := r.GetBody()
	if err != nil {
		return nil
	}
	retry := *r
	retry.Body = body
	return &retry
}

func closeBody(r *http.Request) {
	if r.Body != nil {
		_ = r.Body.Close()
	}
}

func (t *Transport) getMaxWait() time.Duration { return cmp.Or(t.MaxWait, defaultMaxWait) }

func (t *Transport) canWait(ctx context.Context, delay time.Duration) bool {
	deadline, hasDeadline := ctx.Deadline()
	return delay <= t.getMaxWait() && (!hasDeadline || delay < time.Until(deadline))
}

// registerRequest refills the retry budget for a new request, and returns its pacer.
func (t *Transport) registerRequest(r *http.Request) *pacer {
	key := r.URL.Host + "\n" + r.Header.Get("Authorization") + "\n" + r.Header.Get("X-Api-Key")
	if t.Partition != nil {
		key = t.Partition(r)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.retryDebt = max(t.retryDebt-1, 0)
	if p, exists := t.pacers[key]; exists {
		return p
	}
	if t.pacers == nil {
		t.pacers = map[string]*pacer{}
	}
	if len(t.pacers) >= t.sweepSize {
		now := time.Now()
		maps.DeleteFunc(t.pacers, func(_ string, p *pacer) bool { return p.isEvictable(now) })
		t.sweepSize = 2*len(t.pacers) + minSweepSize
	}
	t.pacers[key] = newPacer()
	return t.pacers[key]
}

func (t *Transport) spendRetry() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.retryDebt+requestsPerRetry > retryBudget*requestsPerRetry {
		return false
	}
	t.retryDebt += requestsPerRetry
	return true
}
