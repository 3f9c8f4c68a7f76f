package alerts

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/store"
)

const (
	// retryDelay follows a transient failure without Retry-After. It rides out a restart of the receiver in a few tries.
	retryDelay = 5 * time.Second
	// maxNotificationAge is how long a notification is retried. An older one would mislead more than inform.
	maxNotificationAge = 6 * time.Hour
	// maxPostsPerRound stays close to the one message per second that Slack allows.
	maxPostsPerRound = 2
	// maxUngroupedAlerts is the most pending alerts of one kind and status that get a message each.
	maxUngroupedAlerts = 5
	// maxGroupSize bounds a request's body to about 500 kB with the longest subjects.
	maxGroupSize = 1000
	// maxQuotedMessages keeps a group's text within the 4,000 characters that Slack displays.
	maxQuotedMessages = 10
)

// countDueNotifications is 1 for a firing alert, and 2 for a resolved one.
func countDueNotifications(alert *store.Alert) int {
	if alert.ResolvedAt == 0 {
		return 1
	}
	return 2
}

func isPending(alert *store.Alert) bool { return alert.ProcessedCount < countDueNotifications(alert) }

// notifier delivers the notifications of alerts. It is not safe for concurrent use.
type notifier struct {
	// retryAt applies only to failedWebhook: a new URL is tried at once.
	retryAt       time.Time
	failedWebhook string
}

// skipUndeliverable marks notifications as processed if there is no webhook, they are too old, or they would
// resolve an alert that was never delivered. It returns the alerts that it changed.
func skipUndeliverable(alerts []*store.Alert, webhook string, now time.Time) (changed []*store.Alert) {
	for _, alert := range alerts {
		countBefore := alert.ProcessedCount
		for isPending(alert) {
			dueAt := alert.FiredAt
			if alert.ProcessedCount > 0 {
				dueAt = alert.ResolvedAt
			}
			if webhook != "" && alert.DeliveredCount == alert.ProcessedCount && now.Sub(time.Unix(dueAt, 0)) < maxNotificationAge {
				break
			}
			alert.ProcessedCount++
		}
		if alert.ProcessedCount != countBefore {
			changed = append(changed, alert)
		}
	}
	return changed
}

// selectBatch returns the alerts of the next notification: the oldest pending one, or a group of its kind and
// status. alerts is ordered by firing time. A batch omits a subject's second alert, whose notification must
// follow those of its first.
func selectBatch(alerts []*store.Alert) (batch []*store.Alert) {
	pendingKeys := map[alertKey]bool{}
	for _, alert := range alerts {
		key := alertKey{alert.Kind, alert.Subject}
		if !isPending(alert) || pendingKeys[key] {
			continue
		}
		pendingKeys[key] = true
		if len(batch) == 0 || len(batch) < maxGroupSize && alert.Kind == batch[0].Kind && alert.ProcessedCount == batch[0].ProcessedCount {
			batch = append(batch, alert)
		}
	}
	if len(batch) <= maxUngroupedAlerts {
		return batch[:min(len(batch), 1)]
	}
	return batch
}

func buildNotification(batch []*store.Alert) notification {
	first := batch[0]
	isFiring := first.ProcessedCount == 0
	n := notification{Status: "resolved", Kind: first.Kind, Fired: time.Unix(first.FiredAt, 0).UTC()}
	if isFiring {
		n.Status = "firing"
	}
	if len(batch) == 1 {
		n.Subject = first.Subject
		n.Text = "Weir alert: " + first.Message
		if !isFiring {
			n.Text = fmt.Sprintf("Weir recovered after %s. The alert was: %s", time.Duration(first.ResolvedAt-first.FiredAt)*time.Second, first.Message)
		}
		return n
	}
	lines := []string{fmt.Sprintf("Weir alert: %d %s alerts are firing.", len(batch), first.Kind)}
	if !isFiring {
		lines[0] = fmt.Sprintf("Weir recovered from %d %s alerts. They were:", len(batch), first.Kind)
	}
	for i, alert := range batch {
		n.Subjects = append(n.Subjects, alert.Subject)
		if i < maxQuotedMessages {
			lines = append(lines, alert.Message)
		}
	}
	if len(batch) > maxQuotedMessages {
		lines = append(lines, fmt.Sprintf("The console's Alerts page lists the other %d.", len(batch)-maxQuotedMessages))
	}
	n.Text = strings.Join(lines, "\n")
	return n
}

// deliverNext posts the next notification unless a retry delay is running, and returns the alerts that it changed.
// After a permanent failure the notification is abandoned; after any failure the alerts hold the reason.
func (n *notifier) deliverNext(ctx context.Context, webhook string, alerts []*store.Alert, now time.Time) (changed []*store.Alert, err error) {
	if webhook == n.failedWebhook && now.Before(n.retryAt) {
		return nil, nil
	}
	batch := selectBatch(alerts)
	if len(batch) == 0 {
		return nil, nil
	}
	err = postNotification(ctx, webhook, buildNotification(batch))
	response, hasResponse := errors.AsType[*responseError](err)
	isRetried := err != nil && (!hasResponse || !response.isPermanent())
	if isRetried {
		n.failedWebhook = webhook
		n.retryAt = now.Add(retryDelay)
		if hasResponse && response.retryAfter > 0 {
			n.retryAt = now.Add(min(response.retryAfter, maxNotificationAge))
		}
	}
	for _, alert := range batch {
		alert.DeliveryError = ""
		if err == nil {
			alert.DeliveredCount++
		} else {
			alert.DeliveryError = protocol.StorableName(err.Error())
		}
		if !isRetried {
			alert.ProcessedCount++
		}
	}
	return batch, err
}
