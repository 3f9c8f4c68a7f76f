package alerts

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/ruleset"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// minMeasureSeconds is the shortest period over which a rate is measured. Reports arrive up to two seconds late.
const minMeasureSeconds = 5

type alertKey struct{ kind, subject string }

// conditions maps each condition that currently holds to its message. It covers all kinds but quotas.
type conditions map[alertKey]string

// addRuleConditions evaluates each rule's counts over the last seconds.
func (c conditions) addRuleConditions(countsByRule map[string]model.Counts, seconds int, revision *ruleset.Revision, settings *model.AlertSettings) {
	for id, counts := range countsByRule {
		checks := counts.Allowed + counts.Refused
		if settings.Shedding && counts.Shed > 0 {
			c[alertKey{model.AlertShedding, id}] = fmt.Sprintf("Rule %s is shedding load: %d of %d requests in %d s.", id, counts.Shed, checks, seconds)
		}
		threshold, hasOwnThreshold := settings.RulePercent[id]
		// A rule with limit 0 is meant to refuse everything.
		if r := revision.FindRule(id); !hasOwnThreshold && r != nil && r.Limit > 0 {
			threshold = settings.RefusedPercent
		}
		refused := counts.Refused - counts.Shed
		percent := 100 * float64(refused) / float64(checks)
		if threshold > 0 && checks >= settings.MinChecks && percent >= threshold {
			c[alertKey{model.AlertRefusals, id}] = fmt.Sprintf("Rule %s is refusing %.0f%% of its requests: %d of %d in %d s.", id, percent, refused, checks, seconds)
		}
	}
}

// addWorkerConditions adds one condition per region and kind, because a region's workers usually share the cause.
func (c conditions) addWorkerConditions(workers []model.Worker, expectedRevision int64) {
	affected := map[alertKey][]model.Worker{}
	for _, worker := range workers {
		if worker.Degraded {
			key := alertKey{model.AlertDegraded, worker.Region}
			affected[key] = append(affected[key], worker)
		}
		if worker.IsBehind(expectedRevision) {
			key := alertKey{model.AlertLagging, worker.Region}
			affected[key] = append(affected[key], worker)
		}
	}
	for key, group := range affected {
		example := group[0]
		state := "degraded"
		detail := example.Cause
		if key.kind == model.AlertLagging {
			state = "behind on rules"
			detail = cmp.Or(example.Error, fmt.Sprintf("on revision %d of %d", example.Revision, expectedRevision))
		}
		c[key] = fmt.Sprintf("%s %s in region %s (%s: %s).", model.FormatWorkerCount(len(group)), state, example.Region, example.ID, detail)
	}
}

// debouncer fires and resolves alerts once their condition has been stable for a given time.
type debouncer struct {
	// differsSince holds, for each condition that disagrees with the state of its alert, since when it has.
	differsSince map[alertKey]time.Time
}

// update resolves the alerts in firing whose condition has ended, and returns those and the newly fired alerts.
// A degraded alert fires without delay, because a few seconds of degraded decisions can exceed a quota.
func (d *debouncer) update(firing []*store.Alert, current conditions, delay time.Duration, now time.Time) (fired, resolved []*store.Alert) {
	differsSince := map[alertKey]time.Time{}
	isStable := func(key alertKey) bool {
		since := cmp.Or(d.differsSince[key], now)
		if now.Sub(since) >= delay {
			return true
		}
		differsSince[key] = since
		return false
	}
	isFiring := map[alertKey]bool{}
	for _, alert := range firing {
		key := alertKey{alert.Kind, alert.Subject}
		isFiring[key] = true
		if _, holds := current[key]; !holds && isStable(key) {
			alert.ResolvedAt = now.Unix()
			resolved = append(resolved, alert)
		}
	}
	for key, message := range current {
		if !isFiring[key] && (key.kind == model.AlertDegraded || isStable(key)) {
			fired = append(fired, newAlert(key, message, now))
		}
	}
	d.differsSince = differsSince
	return fired, resolved
}

func newAlert(key alertKey, message string, now time.Time) *store.Alert {
	return &store.Alert{Kind: key.kind, Subject: key.subject, Message: protocol.StorableName(message), FiredAt: now.Unix()}
}
