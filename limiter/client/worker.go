package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/urlutil"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
)

// retryDelay is how long a failed worker is skipped. An outage then costs one timeout a second, not one per check.
const retryDelay = time.Second

// worker is one remote worker and its circuit breaker.
type worker struct {
	client *Client
	url    string
	// retryAt is nil while the worker is healthy.
	retryAt atomic.Pointer[time.Time]
}

// allowRequest reports whether the worker is healthy, or this is the one probe after retryDelay.
func (w *worker) allowRequest() bool {
	retryAt := w.retryAt.Load()
	if retryAt == nil {
		return true
	}
	return time.Now().After(*retryAt) && w.retryAt.CompareAndSwap(retryAt, new(time.Now().Add(retryDelay)))
}

// recordResult opens or closes the circuit breaker, and logs a change.
func (w *worker) recordResult(workerErr error) {
	logger := w.client.config.Logger
	if workerErr != nil {
		if w.retryAt.Swap(new(time.Now().Add(retryDelay))) == nil {
			logger.Warn("rate-limit worker is unavailable", "worker", urlutil.RemoveUserInfo(w.url), "error", workerErr)
		}
	} else if w.retryAt.Load() != nil && w.retryAt.Swap(nil) != nil {
		logger.Info("rate-limit worker has recovered", "worker", urlutil.RemoveUserInfo(w.url))
	}
}

// postBody returns requestErr if the worker rejects the request, and workerErr if the worker fails.
func (w *worker) postBody(ctx context.Context, timeout time.Duration, path string, body []byte, decode func([]byte) error) (requestErr, workerErr error) {
	if len(body) > wire.MaxBody {
		return &limiter.RequestError{Field: "body", Problem: fmt.Sprintf("longer than %d bytes", wire.MaxBody)}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// A nil Idempotency-Key is not sent, but lets net/http retry when an idle connection turns out to be closed.
	request.Header = http.Header{"Content-Type": {wire.ContentType}, "Idempotency-Key": nil}
	deadline, _ := ctx.Deadline()
	request.Header.Set(wire.TimeoutHeader, strconv.FormatInt(max(time.Until(deadline).Milliseconds(), 1), 10)+"ms")
	if token := w.client.config.Token; token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := w.client.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	responseBody, err := io.ReadAll(io.LimitReader(response.Body, wire.MaxBody))
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK || response.StatusCode == http.StatusTooManyRequests {
		return nil, decode(responseBody)
	}
	return decodeFailure(response.StatusCode, responseBody)
}

func decodeFailure(status int, body []byte) (requestErr, workerErr error) {
	var failure wire.Failure
	_ = json.Unmarshal(body, &failure) // a body that is not from a worker leaves Code empty
	switch {
	case failure.Code == wire.InvalidTicket:
		return limiter.ErrBadTicket, nil
	case failure.Code == wire.ExpiredTicket:
		return limiter.ErrExpiredTicket, nil
	case failure.Code == wire.StoreUnavailable:
		return limiter.ErrStoreUnavailable, nil
	case failure.Field != "" || status == http.StatusRequestEntityTooLarge:
		// An oversized request must not count as an outage, even if a balancer rejected it.
		problem := cmp.Or(strings.TrimPrefix(failure.Message, failure.Field+": "), "too large")
		return &limiter.RequestError{Field: cmp.Or(failure.Field, "body"), Problem: problem}, nil
	}
	return nil, fmt.Errorf("status %d: %s", status, cmp.Or(failure.Message, http.StatusText(status)))
}
