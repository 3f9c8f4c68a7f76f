package alerts

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// startWebhook returns a webhook that gives the same response to every request, and its request count.
func startWebhook(t *testing.T, status int, retryAfter, body string) (string, *atomic.Int64) {
	var requestCount atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		w.Header().Set("Retry-After", retryAfter)
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL + "/hook_secret", &requestCount
}

func TestNotifier_RetriesOnlyTransientFailures(t *testing.T) {
	const never = 0
	start := time.Now()
	for name, c := range map[string]struct {
		status           int
		retryAfter, body string
		// The second request is expected within this range of seconds.
		minRetry, maxRetry int
		expectedError      string
	}{
		"SlackReason":       {410, "", "channel_is_archived", never, never, "the webhook answered 410 Gone: channel_is_archived"},
		"BodyQuotesPath":    {404, "", "Cannot POST /hook_secret", never, never, "the webhook answered 404 Not Found"},
		"BodyIsPath":        {403, "", "hook_secret", never, never, "the webhook answered 403 Forbidden"},
		"Redirect":          {302, "", "", never, never, "the webhook answered 302 Found"},
		"RetryAfterSeconds": {429, "120", "", 120, 120, "the webhook answered 429 Too Many Requests"},
		"RetryAfterDate":    {429, start.Add(5 * time.Minute).UTC().Format(http.TimeFormat), "", 240, 300, "the webhook answered 429 Too Many Requests"},
		"InvalidRetryAfter": {429, "-1", "", 5, 5, "the webhook answered 429 Too Many Requests"},
		"ServerError":       {500, "", "", 5, 5, "the webhook answered 500 Internal Server Error"},
	} {
		webhook, requestCount := startWebhook(t, c.status, c.retryAfter, c.body)
		alerts := []*store.Alert{newAlert(alertKey{model.AlertQuota, "plan / acme"}, "message", start)}
		var n notifier
		retrySecond := never
		for second := 0; second < 600 && retrySecond == never; second++ {
			_, _ = n.deliverNext(t.Context(), webhook, alerts, start.Add(time.Duration(second)*time.Second))
			if requestCount.Load() > 1 {
				retrySecond = second
			}
		}
		if retrySecond < c.minRetry || retrySecond > c.maxRetry || alerts[0].DeliveryError != c.expectedError {
			t.Errorf("%s: retry at second %d with error %q, expected %d to %d with %q", name, retrySecond, alerts[0].DeliveryError, c.minRetry, c.maxRetry, c.expectedError)
		}
	}
}

func TestNotifier_TriesNewWebhookAtOnce(t *testing.T) {
	now := time.Now()
	throttled, _ := startWebhook(t, http.StatusTooManyRequests, "3600", "")
	working, _ := startWebhook(t, http.StatusOK, "", "")
	alerts := []*store.Alert{newAlert(alertKey{model.AlertQuota, "plan / acme"}, "message", now)}
	var n notifier
	_, _ = n.deliverNext(t.Context(), throttled, alerts, now)
	if _, err := n.deliverNext(t.Context(), working, alerts, now); err != nil || alerts[0].DeliveredCount != 1 || alerts[0].DeliveryError != "" {
		t.Errorf("alert = %+v and error = %v, expected one delivery and no error", alerts[0], err)
	}
}

func TestPostNotification_ConnectionErrorOmitsPath(t *testing.T) {
	closed := httptest.NewServer(http.NotFoundHandler())
	closed.Close()
	if err := postNotification(t.Context(), closed.URL+"/hook_secret", notification{}); err == nil || strings.Contains(err.Error(), "hook_secret") {
		t.Errorf("error = %v, expected one without the path", err)
	}
}
