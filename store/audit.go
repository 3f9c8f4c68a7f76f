package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/server/model"
)

const (
	actionRulesChange = "rules.change"
	// ActionCounterReset is the audit action of a counter reset, whose target is the rule's id.
	ActionCounterReset = "counter.reset"
	// revisionTargetPrefix precedes the revision number in the target of an actionRulesChange entry.
	revisionTargetPrefix = "revision "
	// maxAuditRuleIDs keeps a page small when one revision changed thousands of rules.
	maxAuditRuleIDs = 20
)

// Actor identifies the author of a change.
type Actor struct {
	Name string
	// Address is the client's IP address.
	Address string
}

// RecordAuditEvent records an action that made no other change to the database. Writes to rules and credentials
// record their entries in their own transactions.
func (s *Store) RecordAuditEvent(ctx context.Context, actor Actor, event model.AuditEvent) error {
	return s.writeSerialized(ctx, func(tx *sql.Tx) error { return insertAuditEntry(ctx, tx, actor, event) })
}

// insertAuditEntry requires the lock on the state row, which makes MAX(id) + 1 unique.
func insertAuditEntry(ctx context.Context, tx *sql.Tx, actor Actor, event model.AuditEvent) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO audit (id, at, actor, address, action, target, detail)
		VALUES ((SELECT COALESCE(MAX(id), 0) + 1 FROM audit), $1, $2, $3, $4, $5, $6)`,
		time.Now().UnixMicro(), actor.Name, actor.Address, event.Action, sanitizeText(event.Target), sanitizeText(event.Detail))
	return err
}

// ListAuditEntries returns the selected entries, newest first.
func (s *Store) ListAuditEntries(ctx context.Context, query model.AuditQuery) ([]model.AuditEntry, error) {
	statement, args := buildAuditStatement(query)
	entries := []model.AuditEntry{}
	err := forEachRow(ctx, s.db, statement, args, func(rows *sql.Rows) error {
		var entry model.AuditEntry
		err := rows.Scan(&entry.ID, timeColumn{&entry.At}, &entry.Actor, &entry.Address, &entry.Action, &entry.Target, &entry.Detail)
		entries = append(entries, entry)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range entries {
		if err := s.loadAffectedRules(ctx, &entries[i]); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

func buildAuditStatement(query model.AuditQuery) (statement string, args []any) {
	statement = `SELECT id, at, actor, address, action, target, detail FROM audit WHERE id < $2 AND at >= $3 AND at < $4`
	args = []any{query.Limit, cmp.Or(query.Before, unbounded), query.From.UnixMicro(), encodeEndTime(query.To)}
	if query.Actor != "" {
		args = append(args, toContainsPattern(query.Actor))
		statement += ` AND ` + formatContains("actor", len(args))
	}
	if query.Action != "" {
		args = append(args, likeEscaper.Replace(sanitizeText(query.Action))+".%")
		statement += fmt.Sprintf(` AND action || '.' LIKE $%d ESCAPE '\'`, len(args))
	}
	if query.Search != "" {
		args = append(args, toContainsPattern(query.Search))
		statement += ` AND ` + formatContains(`target || ' ' || detail || ' ' || address`, len(args))
	}
	if query.Rule != "" {
		args = append(args, sanitizeText(query.Rule))
		statement += fmt.Sprintf(` AND (action = '%[2]s' AND target = $%[1]d
			OR action = '%[3]s' AND target IN (SELECT '%[4]s' || revision FROM changes WHERE rule_id = $%[1]d))`,
			len(args), ActionCounterReset, actionRulesChange, revisionTargetPrefix)
	}
	return statement + ` ORDER BY id DESC LIMIT $1`, args
}

// loadAffectedRules fills in entry.Revision, entry.Rules and entry.RuleCount.
func (s *Store) loadAffectedRules(ctx context.Context, entry *model.AuditEntry) (err error) {
	if entry.Action == ActionCounterReset {
		entry.Rules = []string{entry.Target}
		entry.RuleCount = 1
	}
	if entry.Action != actionRulesChange {
		return nil
	}
	entry.Revision, err = strconv.ParseInt(strings.TrimPrefix(entry.Target, revisionTargetPrefix), 10, 64)
	if err != nil {
		return fmt.Errorf("parse the revision of audit entry %d: %w", entry.ID, err)
	}
	const statement = `SELECT rule_id, (SELECT COUNT(*) FROM changes WHERE revision = $1)
		FROM changes WHERE revision = $1 ORDER BY rule_id LIMIT $2`
	return forEachRow(ctx, s.db, statement, []any{entry.Revision, maxAuditRuleIDs}, func(rows *sql.Rows) error {
		var id string
		err := rows.Scan(&id, &entry.RuleCount)
		entry.Rules = append(entry.Rules, id)
		return err
	})
}
