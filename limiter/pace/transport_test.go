package pace

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
)

// server adds a random latency of 1 to 9 ms in each direction, which reorders requests.
type server struct {
	handler                       http.HandlerFunc
	responseCount, rejectionCount atomic.Int64
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	time.Sleep(time.Millisecond + rand.N(8*time.Millisecond))
	s.handler(recorder, r)
	time.Sleep(time.Millisecond + rand.N(8*time.Millisecond))
	s.responseCount.Add(1)
	if recorder.Code == http.StatusTooManyRequests {
		s.rejectionCount.Add(1)
	}
	return recorder.Result(), nil
}

func newStaticServer(status int, headers ...string) *server {
	return &server{handler: func(w http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(headers); i += 2 {
			w.Header().Set(headers[i], headers[i+1])
		}
		w.WriteHeader(status)
	}}
}

func sendRequest(ctx context.Context, t *Transport, method string, body io.Reader) (status int, err error) {
	request, _ := http.NewRequestWithContext(ctx, method, "http://api.test/", body)
	response, err := t.RoundTrip(request)
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestTransport_FiveTimesTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		rule  rule.Rule
		style wire.HeaderStyle
	}{
		"token bucket":   {rule: rule.Rule{Limit: 50, Window: "1s"}},
		"short burst":    {rule: rule.Rule{Limit: 600, Window: "1m", Burst: 20}},
		"gcra":           {rule: rule.Rule{Limit: 20, Window: "1s", Algorithm: rule.GCRA}},
		"slow gcra":      {rule: rule.Rule{Limit: 40, Window: "1m", Algorithm: rule.GCRA}},
		"fixed window":   {rule: rule.Rule{Limit: 20, Window: "1s", Algorithm: rule.FixedWindow}, style: wire.XRateLimitHeaders},
		"sliding window": {rule: rule.Rule{Limit: 100, Window: "10s", Algorithm: rule.SlidingWindow}, style: wire.IETFHeaders},
		"sliding log":    {rule: rule.Rule{Limit: 30, Window: "3s", Algorithm: rule.SlidingLog}, style: wire.IETF12Headers},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const requestCount = 1000
				l := limiter.New(limiter.Config{})
				defer l.Close(t.Context())
				c.rule.ID = "limit"
				c.rule.Scope = rule.ScopeGlobal
				if err := l.SetRules(c.rule); err != nil {
					t.Fatal(err)
				}
				api := &server{handler: httplimit.Middleware(l, httplimit.Options{Headers: c.style})(newStaticServer(200).handler).ServeHTTP}
				transport := &Transport{Base: api}
				interval := c.rule.Window.Length() / time.Duration(c.rule.Limit)
				start := time.Now()
				var calls sync.WaitGroup
				for range requestCount {
					calls.Go(func() {
						if status, err := sendRequest(t.Context(), transport, http.MethodGet, nil); status != 200 {
							t.Errorf("status = %d, %v; expected 200", status, err)
						}
					})
					time.Sleep(interval / 5)
				}
				calls.Wait()
				rejectionCount := api.rejectionCount.Load()
				slowdown := time.Since(start).Seconds() / (requestCount * interval).Seconds()
				if rejectionCount*50 >= api.responseCount.Load() || slowdown > 1.5 {
					t.Errorf("%d of %d rejected at a slowdown of %.2f, expected under 2%% and at most 1.5", rejectionCount, api.responseCount.Load(), slowdown)
				}
			})
		})
	}
}

func TestTransport_UnlimitedServerAddsNoDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport := &Transport{Base: newStaticServer(200)}
		start := time.Now()
		var calls sync.WaitGroup
		for range 500 {
			calls.Go(func() { _, _ = sendRequest(t.Context(), transport, http.MethodGet, nil) })
		}
		calls.Wait()
		if time.Since(start) > 50*time.Millisecond {
			t.Errorf("virtual time elapsed = %s, expected at most two round trips", time.Since(start))
		}
	})
}

func TestTransport_RetryCountAndDelay(t *testing.T) {
	const date, inAMinute = "Mon, 01 Mar 2027 10:00:00 GMT", "Mon, 01 Mar 2027 10:01:00 GMT"
	for name, c := range map[string]struct {
		server                 *server
		method                 string
		body                   io.Reader
		sent                   int64
		minElapsed, maxElapsed time.Duration
	}{
		"Retry-After":           {newStaticServer(429, "Retry-After", "7"), "GET", nil, 5, 28 * time.Second, 30 * time.Second},
		"Retry-After as a date": {newStaticServer(503, "Retry-After", inAMinute, "Date", date), "POST", nil, 5, 240 * time.Second, 242 * time.Second},
		"Retry-After of 0":      {newStaticServer(429, "Retry-After", "0"), "GET", nil, 5, 1500 * time.Millisecond, 3100 * time.Millisecond},
		"backoff":               {newStaticServer(503), "GET", nil, 5, 1500 * time.Millisecond, 3100 * time.Millisecond},
		"rewindable body":       {newStaticServer(429), "POST", strings.NewReader("x"), 5, time.Second, time.Minute},
		"unrewindable body":     {newStaticServer(429), "POST", io.MultiReader(strings.NewReader("x")), 1, 0, time.Second},
		"unsafe method":         {newStaticServer(503), "POST", nil, 1, 0, time.Second},
		"status 500":            {newStaticServer(500), "GET", nil, 1, 0, time.Second},
		"beyond MaxWait":        {newStaticServer(429, "Retry-After", "86400"), "GET", nil, 1, 0, time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := sendRequest(t.Context(), &Transport{Base: c.server}, c.method, c.body)
			if elapsed := time.Since(start); err != nil || c.server.responseCount.Load() != c.sent || elapsed < c.minElapsed || elapsed > c.maxElapsed {
				t.Errorf("%s: sent %d times in %s, %v; expected %d times in %s to %s", name, c.server.responseCount.Load(), elapsed, err, c.sent, c.minElapsed, c.maxElapsed)
			}
		})
	}
}

func TestTransport_RetryResendsBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var received strings.Builder
		api := &server{handler: func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(&received, r.Body)
			w.WriteHeader(http.StatusTooManyRequests)
		}}
		_, _ = sendRequest(t.Context(), &Transport{Base: api, Attempts: 3}, http.MethodPost, strings.NewReader("ab"))
		if received.String() != "ababab" {
			t.Errorf("received %q, expected ababab", received.String())
		}
	})
}

func TestTransport_RetryBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newStaticServer(503)
		transport := &Transport{Base: api}
		for range 1000 {
			_, _ = sendRequest(t.Context(), transport, http.MethodGet, nil)
		}
		if sent := api.responseCount.Load(); sent < 1200 || sent > 1200+retryBudget {
			t.Errorf("1,000 requests were sent %d times, expected 1200 to %d", sent, 1200+retryBudget)
		}
	})
}

func TestTransport_RetryAfterDelaysOtherRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := newStaticServer(429, "Retry-After", "3600")
		transport := &Transport{Base: api}
		_, _ = sendRequest(t.Context(), transport, http.MethodGet, nil)
		_, err := sendRequest(t.Context(), transport, http.MethodGet, nil)
		if wait, ok := errors.AsType[*WaitError](err); !ok || wait.Wait != time.Hour {
			t.Errorf("error = %v, expected a WaitError of 1h", err)
		}
		time.Sleep(59 * time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := sendRequest(ctx, transport, http.MethodGet, nil); !errors.Is(err, context.DeadlineExceeded) || api.responseCount.Load() != 1 {
			t.Errorf("error = %v after %d requests, expected DeadlineExceeded after 1", err, api.responseCount.Load())
		}
	})
}
