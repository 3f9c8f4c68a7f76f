package alerts

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// quotaHysteresis is how many percentage points below the threshold usage must fall to resolve an alert. It
	// equals the part of a limit that workers may have admitted but not yet reported to Redis.
	quotaHysteresis = 5
	// recheckInterval is how often a firing quota is queried without any event, to notice refill and an expired
	// override. In that time the shortest quota window refills by under 2%.
	recheckInterval = time.Minute
	// retryInterval separates the queries of an alert whose worker gave no balance.
	retryInterval = 3 * time.Second
	// maxQueriesPerRound bounds the load on workers. Counters beyond it are handled in the following rounds.
	maxQueriesPerRound = protocol.MaxQuotaReadings
)

// quotaRule is a published rule that is a quota.
type quotaRule struct {
	rule.Rule
	// changedAt is when this server saw the rule change, or zero.
	changedAt time.Time
}

// quotaAlert is a quota counter whose alert is firing, or is about to if alert is nil.
type quotaAlert struct {
	alert  *store.Alert
	latest *reading
	// verifiedAt is when a worker last confirmed the balance, and queriedAt when one was last asked.
	verifiedAt, queriedAt time.Time
	// isOutdated is set if the rule changed or the tenant was reset after verifiedAt.
	isOutdated bool
	// region is that of the worker of the latest reading, once known.
	region string
	// unansweredCount is the number of consecutive queries that gave no balance.
	unansweredCount int
}

// quotaMonitor fires and resolves quota alerts. Workers' readings say which counters to look at. Before an alert
// fires or resolves, the worker that sent the reading is asked for the current balance, because a reading may
// predate a reset or a new limit, and an idle tenant produces none. It is not safe for concurrent use.
type quotaMonitor struct {
	cache        *ReadingCache
	fleet        Fleet
	getAnchorDay func(tenant string) int
	// rules holds the quota rules of revision, by id.
	revision *ruleset.Revision
	rules    map[string]*quotaRule
	// firing is keyed by alert subject.
	firing map[string]*quotaAlert
}

// load replaces the monitor's state by the firing quota alerts among alerts.
func (m *quotaMonitor) load(alerts []*store.Alert) {
	m.firing = map[string]*quotaAlert{}
	for _, alert := range alerts {
		if alert.Kind != model.AlertQuota || alert.ResolvedAt != 0 {
			continue
		}
		latest := &reading{}
		if json.Unmarshal([]byte(alert.State), latest) != nil {
			// An alert of an earlier release has no state, and its subject is "rule / tenant".
			ruleID, tenant, _ := strings.Cut(alert.Subject, " / ")
			latest = &reading{Rule: ruleID, Subject: tenant, Request: limiter.Request{Tenant: tenant}, Limit: 1, At: time.Unix(alert.FiredAt, 0)}
		}
		m.firing[alert.Subject] = &quotaAlert{alert: alert, latest: latest}
	}
}

func (m *quotaMonitor) updateRules(revision *ruleset.Revision) {
	if revision == m.revision {
		return
	}
	rules := map[string]*quotaRule{}
	for i := range revision.Set.Rules {
		next := &quotaRule{Rule: revision.Set.Rules[i].WithDefaults()}
		if !protocol.IsQuota(&next.Rule) {
			continue
		}
		if previous := m.rules[next.ID]; previous != nil && reflect.DeepEqual(&previous.Rule, &next.Rule) {
			next.changedAt = previous.changedAt
		} else if m.revision != nil {
			next.changedAt = revision.PublishedAt
		}
		rules[next.ID] = next
	}
	m.revision = revision
	m.rules = rules
}

// update runs one round at threshold percent. It returns the new alerts, and the existing ones that it modified.
func (m *quotaMonitor) update(ctx context.Context, revision *ruleset.Revision, threshold float64, now time.Time) (fired, modified []*store.Alert) {
	if revision == nil {
		return nil, nil
	}
	m.updateRules(revision)
	for _, quota := range m.firing {
		if threshold == 0 || m.rules[quota.latest.Rule] == nil || quota.alert.ExpiresAt <= now.Unix() {
			modified = append(modified, m.resolve(quota, now))
		}
	}
	if threshold == 0 {
		return nil, modified
	}
	due := m.selectDue(threshold, now)
	for i, balance := range m.queryBalances(ctx, due) {
		quota := due[i]
		isOver := quota.applyBalance(balance, threshold, now)
		switch {
		case !isOver && quota.alert == nil:
			m.cache.discard(quota.latest)
		case !isOver:
			modified = append(modified, m.resolve(quota, now))
		case quota.alert == nil:
			fired = append(fired, m.fire(quota, now))
		case m.refreshAlert(quota):
			modified = append(modified, quota.alert)
		}
	}
	return fired, modified
}

// selectDue returns the counters to query: new ones and those with an event first, then those due for a recheck.
func (m *quotaMonitor) selectDue(threshold float64, now time.Time) []*quotaAlert {
	readings, resetAt := m.cache.copyContents()
	isOutdated := func(r *reading, since time.Time) bool {
		return m.rules[r.Rule].changedAt.After(since) || resetAt[r.getTenantKey()].After(since)
	}
	var urgent, rechecks []*quotaAlert
	for _, quota := range m.firing {
		if cached := readings[quota.latest.getKey()]; cached != nil {
			quota.latest = mergeReadings(quota.latest, cached)
			delete(readings, cached.getKey())
		}
		quota.isOutdated = isOutdated(quota.latest, cmp.Or(quota.verifiedAt, quota.latest.At))
		hasEvent := quota.isOutdated || quota.latest.computeUsedPercent() < threshold-quotaHysteresis
		if hasEvent && (quota.unansweredCount == 0 || now.Sub(quota.queriedAt) >= retryInterval) {
			urgent = append(urgent, quota)
		} else if now.Sub(quota.queriedAt) >= recheckInterval {
			rechecks = append(rechecks, quota)
		}
	}
	newSubjects := map[string]bool{}
	for r := range maps.Values(readings) {
		if m.rules[r.Rule] == nil || r.computeUsedPercent() < threshold || m.computeExpiry(r) <= now.Unix() {
			continue
		}
		if subject := m.formatSubject(r); m.firing[subject] == nil && !newSubjects[subject] {
			newSubjects[subject] = true
			urgent = append(urgent, &quotaAlert{latest: r, isOutdated: isOutdated(r, r.At)})
		}
	}
	byQueryTime := func(a, b *quotaAlert) int { return a.queriedAt.Compare(b.queriedAt) }
	slices.SortFunc(urgent, byQueryTime)
	slices.SortFunc(rechecks, byQueryTime)
	due := slices.Concat(urgent, rechecks)
	return due[:min(len(due), maxQueriesPerRound)]
}

// applyBalance records the result of a query at now, and reports whether the alert should be firing.
func (q *quotaAlert) applyBalance(balance protocol.QuotaBalance, threshold float64, now time.Time) (isOver bool) {
	q.queriedAt = now
	q.unansweredCount++
	if balance.Known {
		q.verifiedAt = now
		q.unansweredCount = 0
	}
	switch {
	case !balance.Known:
	case !balance.Applies && q.isOutdated:
		return false
	case !balance.Applies:
		// The stored request lacks an attribute that the rule needs, so the latest reading is all there is.
	case balance.Limit > 0:
		verified := *q.latest
		verified.Limit = balance.Limit
		verified.Remaining = balance.Remaining
		verified.At = now
		q.latest = &verified
	}
	return q.latest.computeUsedPercent() >= threshold-quotaHysteresis
}

// computeExpiry returns when the usage in r has certainly been refilled.
func (m *quotaMonitor) computeExpiry(r *reading) int64 {
	quotaRule := &m.rules[r.Rule].Rule
	anchorDay := 1
	if quotaRule.Window == rule.BillingMonth {
		anchorDay = m.getAnchorDay(r.Request.Tenant)
	}
	return cmp.Or(ruleset.FindPeriod(quotaRule, r.At, anchorDay).End, r.At.Add(quotaRule.Window.Length()).Unix())
}

// formatCounterName returns the values that the rule counts by. For a counter of several attributes that only a
// settlement has reported, it is the tenant and the counter's id.
func (m *quotaMonitor) formatCounterName(r *reading) string {
	switch {
	case len(m.rules[r.Rule].Per) == 1:
		return r.Request.Tenant
	case r.Subject != "":
		return r.Subject
	}
	return fmt.Sprintf("%s / counter %x", r.Request.Tenant, r.Counter)
}

func (m *quotaMonitor) formatSubject(r *reading) string {
	return r.Rule + " / " + protocol.StorableName(m.formatCounterName(r))
}

func (m *quotaMonitor) fire(quota *quotaAlert, now time.Time) *store.Alert {
	r := quota.latest
	message := fmt.Sprintf("Tenant %.200s has used %.0f%% of its quota of %d under rule %s", r.Request.Tenant, r.computeUsedPercent(), r.Limit, r.Rule)
	if name := m.formatCounterName(r); name != r.Request.Tenant {
		message += fmt.Sprintf(", for %.200s", name)
	}
	quota.alert = newAlert(alertKey{model.AlertQuota, m.formatSubject(r)}, message+".", now)
	m.refreshAlert(quota)
	m.firing[quota.alert.Subject] = quota
	return quota.alert
}

// refreshAlert copies the latest reading into the alert if its expiry has changed, and reports whether it has.
func (m *quotaMonitor) refreshAlert(quota *quotaAlert) bool {
	expiresAt := m.computeExpiry(quota.latest)
	if expiresAt == quota.alert.ExpiresAt {
		return false
	}
	state, _ := json.Marshal(quota.latest) // it was decoded from JSON
	quota.alert.State = string(state)
	quota.alert.ExpiresAt = expiresAt
	return true
}

func (m *quotaMonitor) resolve(quota *quotaAlert, now time.Time) *store.Alert {
	delete(m.firing, quota.alert.Subject)
	m.cache.discard(quota.latest)
	quota.alert.ResolvedAt = now.Unix()
	return quota.alert
}
