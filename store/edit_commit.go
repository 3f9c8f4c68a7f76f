package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// maxSummaryIDs keeps a default summary on one line: more ids of one kind of change are only counted.
const maxSummaryIDs = 3

// maxBufferedOverrides keeps the encoded rows of a write to a few megabytes. A million would take 250 MB.
const maxBufferedOverrides = 250 * rowsPerInsert

// writeRevision stores the edit as the revision after its base. The caller holds the lock on the state row.
func (e *Edit) writeRevision(ctx context.Context, tx *sql.Tx, actor Actor) (revisionID, error) {
	next := revisionID{number: e.Base.Revision + 1, nonce: rand.Text()}
	if err := e.endReplacedRows(ctx, tx, next.number); err != nil {
		return next, err
	}
	var changeRows, ruleRows [][]any
	for id, write := range e.writes {
		changeRows = append(changeRows, []any{next.number, id, string(write.kind), len(write.added), len(write.removedPositions), e.getNamespace(id)})
		if write.body != nil {
			body, err := json.Marshal(write.body)
			if err != nil {
				return next, err
			}
			ruleRows = append(ruleRows, []any{id, next.number, unbounded, cmp.Or(write.generation, next.number), string(body)})
		}
	}
	summary := cmp.Or(e.Summary, e.buildDefaultSummary())
	for table, rows := range map[string][][]any{
		"revisions (revision, stamp, at, actor, summary)":              {{next.number, next.nonce, time.Now().UnixMicro(), actor.Name, summary}},
		"changes (revision, rule_id, kind, added, removed, namespace)": changeRows,
		"rules (id, since, until, generation, body)":                   ruleRows,
	} {
		if err := insertRows(ctx, tx, table, rows); err != nil {
			return next, err
		}
	}
	if err := e.insertOverrides(ctx, tx, next.number); err != nil {
		return next, err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE state SET revision = $1, stamp = $2`, next.number, next.nonce); err != nil {
		return next, err
	}
	event := model.AuditEvent{Action: actionRulesChange, Target: fmt.Sprint(revisionTargetPrefix, next.number), Detail: summary}
	return next, insertAuditEntry(ctx, tx, actor, event)
}

// insertOverrides encodes the added rows in batches of maxBufferedOverrides.
func (e *Edit) insertOverrides(ctx context.Context, tx *sql.Tx, revision int64) error {
	const table = "overrides (rule_id, place, since, until, body, pinned)"
	var rows [][]any
	for id, write := range e.writes {
		for _, row := range write.added {
			body, err := json.Marshal(row.PackedOverride) //nolint:staticcheck // SA9005 does not know MarshalJSONTo
			if err != nil {
				return err
			}
			rows = append(rows, []any{id, row.position, revision, unbounded, string(body), encodeBool(row.Pinned)})
			if len(rows) < maxBufferedOverrides {
				continue
			}
			if err := insertRows(ctx, tx, table, rows); err != nil {
				return err
			}
			rows = rows[:0]
		}
	}
	return insertRows(ctx, tx, table, rows)
}

// endReplacedRows sets until = revision on the rows that the edit replaces or deletes.
func (e *Edit) endReplacedRows(ctx context.Context, tx *sql.Tx, revision int64) error {
	var replacedIDs []any
	for id, write := range e.writes {
		if write.kind == rule.Deleted || write.kind == rule.Updated && write.body != nil {
			replacedIDs = append(replacedIDs, id)
		}
		// Without BETWEEN, Postgres may scan all of the rule's overrides for each chunk.
		for positions := range slices.Chunk(write.removedPositions, maxInListLength) {
			statement := `UPDATE overrides SET until = $1 WHERE rule_id = $2 AND until = $3
				AND place BETWEEN $4 AND $5 AND place + 0 IN (` + formatPlaceholders(6, len(positions)) + `)`
			args := append([]any{revision, id, unbounded, positions[0], positions[len(positions)-1]}, toArguments(positions)...)
			if _, err := tx.ExecContext(ctx, statement, args...); err != nil {
				return err
			}
		}
	}
	for ids := range slices.Chunk(replacedIDs, maxInListLength) {
		statement := `UPDATE rules SET until = $1 WHERE until = $2 AND id IN (` + formatPlaceholders(3, len(ids)) + `)`
		if _, err := tx.ExecContext(ctx, statement, append([]any{revision, unbounded}, ids...)...); err != nil {
			return err
		}
	}
	return nil
}

func (e *Edit) buildDefaultSummary() string {
	idsByKind := map[rule.ChangeKind][]string{}
	for _, id := range e.listChangedIDs() {
		kind := e.writes[id].kind
		idsByKind[kind] = append(idsByKind[kind], id)
	}
	var parts []string
	for _, kind := range []rule.ChangeKind{rule.Created, rule.Updated, rule.Deleted} {
		ids := idsByKind[kind]
		if len(ids) > maxSummaryIDs {
			parts = append(parts, fmt.Sprintf("%s %d rules", kind, len(ids)))
		} else if len(ids) > 0 {
			parts = append(parts, fmt.Sprintf("%s %s", kind, strings.Join(ids, ", ")))
		}
	}
	return strings.Join(parts, "; ")
}
