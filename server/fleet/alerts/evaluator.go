// Package alerts evaluates alert conditions and notifies a webhook. One server at a time does so, under a lease
// in the database. Alerts are stored there too, so the next lease holder continues without repeating a notification.
package alerts

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// leaseDuration is how long a server that dies keeps the others from evaluating.
	leaseDuration = 20 * time.Second
	// leaseRenewInterval leaves time for a round's quota queries and one delivery before the lease ends.
	leaseRenewInterval = leaseDuration / 4
	// leaseRetryInterval is how often a server without the lease tries to acquire it.
	leaseRetryInterval = 2 * time.Second
)

// Fleet is what an [Evaluator] observes.
type Fleet interface {
	ListWorkers() []model.Worker
	// CountByRule returns each rule's decisions from the time since.
	CountByRule(since time.Time) map[string]model.Counts
	// GetRegionFraction returns region's fraction of a counter's limit.
	GetRegionFraction(region string, counter uint64) float64
	// ReadQuotaBalances returns one balance per query from the worker with runID, or nil.
	ReadQuotaBalances(ctx context.Context, runID string, queries []protocol.QuotaQuery) []protocol.QuotaBalance
}

// Config holds the dependencies of an [Evaluator].
type Config struct {
	// GetAnchorDay returns the day on which a tenant's billing months start.
	GetAnchorDay func(tenant string) int
	ServerID     string
	Store        *store.Store
	Rules        *ruleset.Publisher
	Settings     *Settings
	Readings     *ReadingCache
	Fleet        Fleet
}

// Evaluator fires, resolves and delivers alerts while its server holds the lease. Only its Count methods are safe
// for concurrent use.
type Evaluator struct {
	config Config

	hasLease         bool
	leaseRequestedAt time.Time
	// open mirrors the stored alerts that are firing or pending, oldest first. It is valid only if isLoaded.
	open     []*store.Alert
	isLoaded bool
	// previousRevision is the revision of the previous round, which workers have had time to apply.
	previousRevision int64
	debouncer        debouncer
	quotas           quotaMonitor
	notifier         notifier

	firingCount, webhookFailureCount atomic.Int64
}

// NewEvaluator returns an evaluator without the lease.
func NewEvaluator(config Config) *Evaluator {
	return &Evaluator{config: config, quotas: quotaMonitor{getAnchorDay: config.GetAnchorDay, cache: config.Readings, fleet: config.Fleet}}
}

// CountFiring returns the number of firing alerts, or zero if another server holds the lease.
func (e *Evaluator) CountFiring() int64 { return e.firingCount.Load() }

// CountWebhookFailures returns the number of failed deliveries.
func (e *Evaluator) CountWebhookFailures() int64 { return e.webhookFailureCount.Load() }

// RunRound evaluates every condition at now and delivers pending notifications. Call it once per second.
func (e *Evaluator) RunRound(ctx context.Context, now time.Time) error {
	if err := e.renewLease(ctx, now); err != nil || !e.hasLease {
		e.isLoaded = false
		e.debouncer = debouncer{}
		e.firingCount.Store(0)
		return err
	}
	settings, err := e.config.Settings.getEffective(ctx)
	if err != nil {
		return err
	}
	if !e.isLoaded {
		if e.open, err = e.config.Store.ListOpenAlerts(ctx); err != nil {
			return err
		}
		e.quotas.load(e.open)
		e.isLoaded = true
	}
	if err := e.saveAlerts(ctx, e.evaluate(ctx, &settings, now)); err != nil {
		return err
	}
	return e.deliverPending(ctx, settings.Webhook, now)
}

func (e *Evaluator) renewLease(ctx context.Context, now time.Time) (err error) {
	elapsed := now.Sub(e.leaseRequestedAt)
	if e.hasLease && elapsed < leaseRenewInterval || !e.hasLease && elapsed < leaseRetryInterval {
		return nil
	}
	if elapsed >= leaseDuration-time.Second {
		e.isLoaded = false // another server may have held the lease meanwhile
	}
	e.leaseRequestedAt = now
	e.hasLease, err = e.config.Store.AcquireAlertLease(ctx, e.config.ServerID, now.Unix(), now.Add(leaseDuration).Unix())
	return err
}

// ReleaseLease lets another server take over at once. If it fails, the lease expires.
func (e *Evaluator) ReleaseLease(ctx context.Context) {
	if e.hasLease {
		_, _ = e.config.Store.AcquireAlertLease(ctx, e.config.ServerID, 0, 0)
	}
}

// evaluate updates e.open, and returns the alerts that are new or modified.
func (e *Evaluator) evaluate(ctx context.Context, settings *model.AlertSettings, now time.Time) []*store.Alert {
	revision := e.config.Rules.Current()
	current := conditions{}
	seconds := max(settings.ForSeconds, minMeasureSeconds)
	current.addRuleConditions(e.config.Fleet.CountByRule(now.Add(-time.Duration(seconds)*time.Second)), seconds, revision, settings)
	if settings.Workers {
		current.addWorkerConditions(e.config.Fleet.ListWorkers(), min(e.previousRevision, revision.Number()))
	}
	e.previousRevision = revision.Number()
	var firing []*store.Alert
	for _, alert := range e.open {
		if alert.ResolvedAt == 0 && alert.Kind != model.AlertQuota {
			firing = append(firing, alert)
		}
	}
	fired, resolved := e.debouncer.update(firing, current, time.Duration(settings.ForSeconds)*time.Second, now)
	firedQuotas, modifiedQuotas := e.quotas.update(ctx, revision, settings.QuotaPercent, now)
	e.open = append(append(e.open, fired...), firedQuotas...)
	e.firingCount.Store(int64(len(firing) + len(fired) - len(resolved) + len(e.quotas.firing)))
	return slices.Concat(fired, resolved, firedQuotas, modifiedQuotas)
}

// saveAlerts outlasts a shutdown that has just begun, because the next server would repeat a delivered
// notification. After a failure, the next round reloads the alerts.
func (e *Evaluator) saveAlerts(ctx context.Context, alerts []*store.Alert) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), webhookTimeout)
	defer cancel()
	err := e.config.Store.SaveAlerts(ctx, alerts)
	if err != nil {
		e.isLoaded = false
	}
	return err
}

func (e *Evaluator) deliverPending(ctx context.Context, webhook string, now time.Time) error {
	for range maxPostsPerRound {
		if err := e.saveAlerts(ctx, skipUndeliverable(e.open, webhook, now)); err != nil {
			return err
		}
		e.open = slices.DeleteFunc(e.open, func(alert *store.Alert) bool { return alert.ResolvedAt != 0 && !isPending(alert) })
		if time.Since(e.leaseRequestedAt) > leaseDuration-webhookTimeout {
			return nil
		}
		changed, deliveryErr := e.notifier.deliverNext(ctx, webhook, e.open, time.Now())
		if err := e.saveAlerts(ctx, changed); err != nil {
			return err
		}
		if deliveryErr != nil {
			e.webhookFailureCount.Add(1)
			return deliveryErr
		}
	}
	return nil
}

// List returns one page of alerts: firing before resolved, and then newest first.
func List(ctx context.Context, db *store.Store, limit, offset int) ([]model.Alert, error) {
	stored, err := db.ListAlerts(ctx, max(limit, 0), max(offset, 0))
	alerts := make([]model.Alert, len(stored))
	for i, alert := range stored {
		alerts[i] = model.Alert{
			Kind: alert.Kind, Subject: alert.Subject, Message: alert.Message, Fired: time.Unix(alert.FiredAt, 0).UTC(),
			Delivered: alert.DeliveredCount == countDueNotifications(alert), DeliveryError: alert.DeliveryError,
		}
		if alert.ResolvedAt != 0 {
			alerts[i].Resolved = time.Unix(alert.ResolvedAt, 0).UTC()
		}
	}
	return alerts, err
}
