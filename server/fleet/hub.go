// Package fleet is the control plane's side of its workers: it pushes rules to them, stores what they report,
// and answers for the whole fleet, whichever server each worker is connected to.
//
// This package only connects its subpackages, each of which owns its state and locks:
//
//	ruleset   the published rule set and its encoded updates
//	tenants   the directory of tenants and keys, and quota reports
//	eventlog  the log in the database that every server appends to and follows
//	regions   the division of worldwide limits by demand
//	workers   connections, worker lists and commands
//	traffic   counts, top lists and the decision stream
//	usage     billing queries
//	tuning    refusal history and demand analysis
//	alerts    conditions, quota alerts and the webhook
//
// A report flows from workers through eventlog to traffic, regions and alerts, on every server.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/alerts"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/fleet/regions"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/fleet/tenants"
	"github.com/weir-limiter/weir/server/fleet/traffic"
	"github.com/weir-limiter/weir/server/fleet/tuning"
	"github.com/weir-limiter/weir/server/fleet/usage"
	"github.com/weir-limiter/weir/server/fleet/workers"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// Config configures a [Hub].
type Config struct {
	Store *store.Store
	// Webhook receives alerts until the alert settings replace or clear it.
	Webhook string
	// HistoryRetention is how long refusals and demand are kept. Zero means 30 days.
	HistoryRetention time.Duration
	Logger           *slog.Logger
}

// Hub serves one server's workers. It has the operations that change state; [Hub.View] has the queries. Its
// methods are safe for concurrent use.
type Hub struct {
	store  *store.Store
	logger *slog.Logger

	rules         ruleset.Publisher
	directory     *tenants.Mirror
	logWriter     *eventlog.Writer
	logReader     *eventlog.Reader
	compactor     *eventlog.Compactor
	divider       *regions.Divider
	registry      *workers.Registry
	dispatcher    *workers.Dispatcher
	history       *traffic.History
	stream        *traffic.Stream
	concurrency   traffic.ConcurrencyHistory
	usage         *usage.Reader
	tuning        *tuning.Reader
	quotaReadings alerts.ReadingCache
	alertSettings *alerts.Settings
	evaluator     *alerts.Evaluator

	// isLoaded is set once the log has been replayed. Only syncLog uses it.
	isLoaded        bool
	jobFailureCount atomic.Int64
	// lifetime is done once Run is about to return.
	lifetime    context.Context
	endLifetime context.CancelFunc
}

// New returns a hub that does nothing until [Hub.Run].
func New(config Config) *Hub {
	db := config.Store
	serverID := rand.Text()
	h := &Hub{store: db, logger: cmp.Or(config.Logger, slog.Default())}
	h.lifetime, h.endLifetime = context.WithCancel(context.Background())
	h.logWriter = eventlog.NewWriter(db, serverID)
	h.compactor = eventlog.NewCompactor(db, h.logger, traffic.Aggregate, regions.AggregateWindows)
	h.divider = regions.NewDivider(&h.rules, time.Now())
	h.directory = tenants.NewMirror(db, func() { h.registry.NotifyWorkers() })
	h.registry = workers.NewRegistry(workers.Config{ServerID: serverID, Store: db, Rules: &h.rules, Directory: h.directory, Log: h.logWriter, Divider: h.divider, Logger: h.logger})
	h.dispatcher = workers.NewDispatcher(h.registry)
	h.history = traffic.NewHistory(db)
	h.stream = traffic.NewStream(func() []model.TenantShare { return h.registry.ListShares("") })
	h.usage = usage.NewReader(db, h.compactor)
	h.tuning = tuning.NewReader(db, h.compactor, config.HistoryRetention)
	h.usage.GetCalendar = h.getBillingCalendar
	h.alertSettings = alerts.NewSettings(db, &h.rules, config.Webhook)
	h.evaluator = alerts.NewEvaluator(alerts.Config{
		ServerID: serverID, Store: db, Rules: &h.rules, Settings: h.alertSettings, Readings: &h.quotaReadings,
		GetAnchorDay: func(tenant string) int { return h.directory.Current().Directory.GetAnchorDay(tenant) },
		Fleet: struct {
			*workers.Registry
			*workers.Dispatcher
			*traffic.History
			*regions.Divider
		}{h.registry, h.dispatcher, h.history, h.divider},
	})
	h.logReader = eventlog.NewReader(db, serverID, eventlog.Handler{OnActivity: h.handleActivity, OnPeerMessage: h.handlePeerMessage, OnRestore: h.history.Reset}, h.logger)
	return h
}

func (h *Hub) handleActivity(activity *eventlog.Activity, isReplay bool) {
	if isLate := h.history.Add(activity, time.Now()); isLate {
		h.compactor.RequestRollup()
	}
	h.divider.AddDemands(activity.Demand)
	h.quotaReadings.Add(activity)
	if !isReplay {
		h.stream.Add(activity)
	}
}

func (h *Hub) handlePeerMessage(serverID string, message *eventlog.PeerMessage, age time.Duration, isReplay bool) {
	h.dispatcher.HandlePeerMessage(h.lifetime, serverID, message, age, isReplay)
}

// View returns the hub's read-only operations.
func (h *Hub) View() View { return View{hub: h} }

// Publish sends set to every worker, without waiting for any. The caller must not modify set afterwards.
func (h *Hub) Publish(set rule.Set) {
	h.rules.Publish(set)
	h.registry.NotifyWorkers()
}

// WaitUntilEnforced is [workers.Registry.WaitUntilEnforced].
func (h *Hub) WaitUntilEnforced(ctx context.Context, revision int64) {
	h.registry.WaitUntilEnforced(ctx, revision)
}

// ServeWorker is [workers.Registry.ServeWorker]. The connection also ends when the hub stops.
func (h *Hub) ServeWorker(w http.ResponseWriter, r *http.Request) {
	h.serveWhileRunning(w, r, h.registry.ServeWorker)
}

func (h *Hub) serveWhileRunning(w http.ResponseWriter, r *http.Request, serve http.HandlerFunc) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.lifetime, cancel)()
	serve(w, r.WithContext(ctx))
}

// DisconnectWorkers is [workers.Registry.DisconnectWorkers].
func (h *Hub) DisconnectWorkers() { h.registry.DisconnectWorkers() }

// Reset is [workers.Dispatcher.Reset].
func (h *Hub) Reset(ctx context.Context, ruleID string, request limiter.Request) (model.Reached, error) {
	return h.dispatcher.Reset(ctx, ruleID, request)
}

// AlertSettings returns the accessor of the alert settings.
func (h *Hub) AlertSettings() *alerts.Settings { return h.alertSettings }
