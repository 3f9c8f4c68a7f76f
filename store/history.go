package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// maxListedOverrides bounds the overrides that one change lists as added, and as removed, to keep a page small.
const maxListedOverrides = 50

// ListRevisions returns the selected revisions, newest first.
func (s *Store) ListRevisions(ctx context.Context, query model.HistoryQuery) ([]model.Revision, error) {
	args := []any{cmp.Or(query.Before, unbounded), query.From.UnixMicro(), encodeEndTime(query.To), query.Limit}
	isVisible, args := formatNamespaceCondition(query.Namespaces, args)
	const countChanges = `SELECT COUNT(*) FROM changes c WHERE c.revision = r.revision`
	statement := `SELECT revision, at, actor, summary, (` + countChanges + `), (` + countChanges + ` AND ` + isVisible + `)
		FROM revisions r WHERE revision < $1 AND at >= $2 AND at <= $3`
	if query.Rule != "" {
		args = append(args, sanitizeText(query.Rule))
		isVisible += ` AND rule_id = ` + formatPlaceholders(len(args), 1)
	}
	if query.Rule != "" || len(query.Namespaces) > 0 {
		statement += ` AND revision IN (SELECT revision FROM changes WHERE ` + isVisible + `)`
	}
	revisions := []model.Revision{}
	err := forEachRow(ctx, s.db, statement+` ORDER BY revision DESC LIMIT $4`, args, func(rows *sql.Rows) error {
		revision := model.Revision{Changes: []model.RevisionChange{}}
		var changeCount int
		err := rows.Scan(&revision.Revision, timeColumn{&revision.At}, &revision.Actor, &revision.Summary, &changeCount, &revision.RulesChanged)
		if revision.RulesChanged < changeCount { // the stored summary may name the other namespaces' rules
			revision.Summary = "changed rules in several namespaces"
		}
		revisions = append(revisions, revision)
		return err
	})
	if err != nil || query.Changes <= 0 {
		return revisions, err
	}
	for i := range revisions {
		revisions[i].Changes, err = s.listChanges(ctx, revisions[i].Revision, query)
		if err != nil {
			return nil, err
		}
	}
	return revisions, nil
}

func (s *Store) listChanges(ctx context.Context, revision int64, query model.HistoryQuery) ([]model.RevisionChange, error) {
	isVisible, args := formatNamespaceCondition(query.Namespaces, []any{revision, query.Rule, query.Changes})
	statement := `SELECT rule_id, kind, added, removed FROM changes
		WHERE revision = $1 AND $2 IN ('', rule_id) AND ` + isVisible + ` ORDER BY rule_id LIMIT $3`
	var changes []model.RevisionChange
	err := forEachRow(ctx, s.db, statement, args, func(rows *sql.Rows) error {
		var change model.RevisionChange
		err := rows.Scan(&change.Rule, &change.Kind, &change.OverridesAdded, &change.OverridesRemoved)
		changes = append(changes, change)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range changes {
		if err := s.loadChangeDetails(ctx, revision, &changes[i]); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

// loadChangeDetails fills in change.Before, change.After and change.Fields.
func (s *Store) loadChangeDetails(ctx context.Context, revision int64, change *model.RevisionChange) (err error) {
	if change.Kind != rule.Created {
		change.Before, err = s.readRuleBody(ctx, change.Rule, revision-1)
		if err == nil && change.OverridesRemoved > 0 {
			change.Before.Overrides, err = s.readChangedOverrides(ctx, change.Rule, `until = $2 AND `+hasEnded, revision)
		}
		if err != nil {
			return err
		}
	}
	if change.Kind != rule.Deleted {
		change.After, err = s.readRuleBody(ctx, change.Rule, revision)
		if err == nil && change.OverridesAdded > 0 {
			change.After.Overrides, err = s.readChangedOverrides(ctx, change.Rule, `since = $2`, revision)
		}
		if err != nil {
			return err
		}
	}
	change.Fields = diffFields(change.Before, change.After)
	if max(change.OverridesAdded, change.OverridesRemoved) > maxListedOverrides {
		totals := fmt.Sprintf("in all, %d added and %d removed", change.OverridesAdded, change.OverridesRemoved)
		change.Fields = append(change.Fields, rule.FieldChange{Field: "overrides", After: totals})
	}
	return nil
}

// readRuleBody returns a rule at a revision, without its overrides.
func (s *Store) readRuleBody(ctx context.Context, id string, revision int64) (*rule.Rule, error) {
	var r rule.Rule
	row := s.db.QueryRowContext(ctx, `SELECT body FROM rules WHERE id = $1 AND until > $2 ORDER BY until LIMIT 1`, id, revision)
	return &r, row.Scan(jsonColumn{&r})
}

// readChangedOverrides returns a rule's first overrides that satisfy condition, in which $2 is revision.
func (s *Store) readChangedOverrides(ctx context.Context, ruleID, condition string, revision int64) ([]rule.Override, error) {
	// The concatenation prevents the planner from scanning all of the rule's overrides by primary key.
	statement := `SELECT body FROM overrides WHERE rule_id || '' = $1 AND ` + condition + ` ORDER BY place LIMIT $3`
	return queryOverrides[rule.Override](ctx, s.db, statement, ruleID, revision, maxListedOverrides)
}

// LoadOverrides returns a rule's overrides at a revision, in evaluation order.
func (s *Store) LoadOverrides(ctx context.Context, ruleID string, revision int64) ([]rule.PackedOverride, error) {
	return queryOverrides[rule.PackedOverride](ctx, s.db, `SELECT body FROM overrides WHERE rule_id = $1 AND until > $2 AND since + 0 <= $2 ORDER BY place`, ruleID, revision)
}

func queryOverrides[T rule.Override | rule.PackedOverride](ctx context.Context, q querier, statement string, args ...any) ([]T, error) {
	var overrides []T
	err := forEachRow(ctx, q, statement, args, func(rows *sql.Rows) error {
		var override T
		err := rows.Scan(jsonColumn{&override})
		overrides = append(overrides, override)
		return err
	})
	return overrides, err
}

// BodyTimes dates the fields, other than overrides, that a rule has at some revision.
type BodyTimes struct {
	// Written is when the fields were written.
	Written time.Time
	// PreviousEnded is when the previous fields under the same id were replaced or deleted; zero if there were none.
	PreviousEnded time.Time
}

// GetBodyTimes returns the times of a rule that exists at revision.
func (s *Store) GetBodyTimes(ctx context.Context, ruleID string, revision int64) (times BodyTimes, err error) {
	const statement = `SELECT
		(SELECT at FROM revisions WHERE revision = (SELECT since FROM rules WHERE id = $1 AND until > $2 ORDER BY until LIMIT 1)),
		(SELECT at FROM revisions WHERE revision = (SELECT MAX(until) FROM rules WHERE id = $1 AND until <= $2))`
	err = s.db.QueryRowContext(ctx, statement, ruleID, revision).Scan(timeColumn{&times.Written}, timeColumn{&times.PreviousEnded})
	return times, err
}
