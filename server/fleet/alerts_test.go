package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/redisstore"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

type webhookBody struct {
	Text, Status, Kind, Subject string
	Subjects                    []string
}

// webhookRecorder is a webhook that answers its first requests with failureStatuses.
type webhookRecorder struct {
	mu              sync.Mutex
	failureStatuses []int
	bodies          []webhookBody
}

// startWebhook makes a recorder the server's webhook, and sets for_seconds.
func (s *testServer) startWebhook(forSeconds int, failureStatuses ...int) *webhookRecorder {
	recorder := &webhookRecorder{failureStatuses: failureStatuses}
	listener := httptest.NewServer(recorder)
	s.t.Cleanup(listener.Close)
	settings := model.DefaultAlertSettings()
	settings.Webhook = listener.URL + "/hook-secret"
	settings.ForSeconds = forSeconds
	must(s.hub.Load().AlertSettings().Set(s.t.Context(), settings))
	return recorder
}

func (r *webhookRecorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.failureStatuses) > 0 {
		w.WriteHeader(r.failureStatuses[0])
		r.failureStatuses = r.failureStatuses[1:]
		return
	}
	var body webhookBody
	if json.NewDecoder(request.Body).Decode(&body) != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	r.bodies = append(r.bodies, body)
}

func (r *webhookRecorder) listBodies() []webhookBody {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.bodies)
}

// waitFor waits for as many notifications as expected, compares their "kind status", and returns their texts.
func (r *webhookRecorder) waitFor(t *testing.T, expected ...string) (texts string) {
	t.Helper()
	testenv.WaitUntil(t, fmt.Sprint("the webhook has received ", expected), func() bool { return len(r.listBodies()) >= len(expected) })
	var actual []string
	for _, body := range r.listBodies() {
		actual = append(actual, body.Kind+" "+body.Status)
		texts += body.Text + "\n"
	}
	expectEqual(t, "notifications", slices.Sorted(slices.Values(actual)), slices.Sorted(slices.Values(expected)))
	return texts
}

func expectContains(t *testing.T, text string, expected ...string) {
	t.Helper()
	for _, substring := range expected {
		if !strings.Contains(text, substring) {
			t.Errorf("text = %q, expected it to contain %q", text, substring)
		}
	}
}

func (s *testServer) listAlerts() []model.Alert {
	return must(s.view().ListAlerts(s.t.Context(), 10_000, 0))
}

func (s *testServer) waitForDeliveries() {
	s.t.Helper()
	testenv.WaitUntil(s.t, "the deliveries are recorded", func() bool {
		return !slices.ContainsFunc(s.listAlerts(), func(a model.Alert) bool { return !a.Delivered })
	})
}

func TestAlerts_SeveralServersNotifyOncePerTransition(t *testing.T) {
	markSlow(t)
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		plan := newTenantRule("plan", 10)
		a := startServer(t, open(), plan)
		b := startServer(t, open(), plan)
		webhook := a.startWebhook(0)
		request := limiter.Request{Tenant: "<!channel>"}
		w := b.startWorker()
		w.check(9, request)
		expectContains(t, webhook.waitFor(t, "quota firing"), "Tenant &lt;!channel&gt; has used 90% of its quota of 10")
		a.waitForDeliveries()
		// Restarting both replaces the lease holder.
		a.stop()
		b.stop()
		a.start(open(), plan)
		b.start(open(), plan)
		a.waitForRollout(1, 1)
		testenv.WaitUntil(t, "refusals fire an alert", func() bool {
			w.check(100, request)
			return len(a.listAlerts()) > 1
		})
		must(b.hub.Load().Reset(t.Context(), "plan", request))
		webhook.waitFor(t, "quota firing", "quota resolved", "refusals firing", "refusals resolved")
		b.waitForDeliveries()
	})
}

func TestAlerts_OnePerRegionAfterTransientWebhookFailure(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t))
	webhook := s.startWebhook(0, http.StatusInternalServerError)
	workers := []*scriptedWorker{s.connectScripted("one", time.Now()), s.connectScripted("two", time.Now())}
	sendUntil := func(message protocol.WorkerMessage, isDone func(model.Alert) bool) {
		testenv.WaitUntil(t, "both alerts reach the state", func() bool {
			for _, w := range workers {
				w.send(message)
			}
			alerts := s.listAlerts()
			return len(alerts) == 2 && isDone(alerts[0]) && isDone(alerts[1])
		})
	}
	degraded := &protocol.StatusReport{Status: limiter.Status{Degraded: true, Cause: "Redis is unreachable"}}
	sendUntil(protocol.WorkerMessage{Ack: &protocol.Ack{Error: "out of memory"}, StatusReport: degraded}, func(a model.Alert) bool { return a.Delivered })
	sendUntil(protocol.WorkerMessage{Ack: &protocol.Ack{Revision: 1}, StatusReport: &protocol.StatusReport{}}, func(a model.Alert) bool { return !a.Resolved.IsZero() })
	texts := webhook.waitFor(t, "degraded firing", "degraded resolved", "lagging firing", "lagging resolved")
	expectContains(t, texts, "degraded in region eu", "Redis is unreachable", "out of memory")
}

func TestAlerts_PermanentWebhookErrorIsShownAndNotRetried(t *testing.T) {
	markSlow(t)
	s := startServer(t, openSQLite(t), newTenantRule("plan", 10))
	webhook := s.startWebhook(30, http.StatusGone)
	w := s.startWorker()
	w.check(9, acme)
	testenv.WaitUntil(t, "the failure is recorded", func() bool {
		return slices.ContainsFunc(s.listAlerts(), func(a model.Alert) bool { return a.DeliveryError != "" })
	})
	// Notifications are sent oldest first, so a retry would precede this one.
	w.check(9, limiter.Request{Tenant: "initech"})
	expectContains(t, webhook.waitFor(t, "quota firing"), "Tenant initech")
	failed := s.listAlerts()[slices.IndexFunc(s.listAlerts(), func(a model.Alert) bool { return a.Subject == "plan / acme" })]
	expectEqual(t, "DeliveryError", failed.DeliveryError, "the webhook answered 410 Gone")
	expectEqual(t, "Delivered", failed.Delivered, false)
}

// Redis replies, but later than the worker's explicit timeout. for_seconds has its default of 30.
func TestAlerts_LateStoreRepliesFireDegradedAndQuotaAlerts(t *testing.T) {
	markSlow(t)
	plan := newTenantRule("plan", 100)
	plan.Consistency = rule.Strict
	s := startServer(t, openSQLite(t), plan)
	webhook := s.startWebhook(30)
	redis := must(redisstore.Open(testenv.StartRedis(t).StartLatencyProxy(40 * time.Millisecond)))
	t.Cleanup(func() { _ = redis.Close() })
	w := s.startWorkerWith(limiter.Config{Store: redis, StoreTimeout: time.Millisecond, StrictTimeout: time.Millisecond}, "")
	decision := must(w.Check(t.Context(), limiter.Request{Tenant: "acme", Cost: 95}))
	if !decision.Allowed || !decision.Degraded {
		t.Fatalf("decision = %+v, expected an allowed, degraded one", decision)
	}
	testenv.WaitUntil(t, "the worker is listed as degraded", func() bool {
		workers := s.view().ListWorkers()
		return len(workers) == 1 && workers[0].Degraded && workers[0].Cause != "" && workers[0].DegradedDecisions > 0
	})
	expectContains(t, webhook.waitFor(t, "degraded firing", "quota firing"), "1 worker degraded", "Tenant acme has used 95%")
}
