package store

import (
	"context"
	"database/sql"
	"errors"

	"github.com/weir-limiter/weir/internal/protocol"
)

const (
	refusalColumns = `minute, rule_id, aggregation, reason, tenant, user_name, key_fingerprint, address, counted, n, rule_limit, example`
	// lostTenant extends [protocol.AttributeSet] in column refusal_groups.lost.
	lostTenant    protocol.AttributeSet = 1 << 8
	allAttributes                       = protocol.UserAttribute | protocol.KeyAttribute | protocol.IPAttribute
	// maxGroupsPerCompaction bounds the search for one round of [Store.CompactRefusals].
	maxGroupsPerCompaction = 100
)

// refusalGroup identifies the rows that share a [protocol.RefusalBudget].
type refusalGroup struct {
	minute int64
	ruleID string
}

func addRefusals(ctx context.Context, tx *sql.Tx, rows []protocol.RefusalRow) error {
	groups := map[refusalGroup][]protocol.RefusalRow{}
	for _, row := range rows {
		group := refusalGroup{row.Minute, row.Rule}
		groups[group] = append(groups[group], row)
	}
	for group, rows := range groups {
		if err := group.addRows(ctx, tx, rows, protocol.MaxRefusalRows); err != nil {
			return err
		}
	}
	return nil
}

// addRows aggregates each new row until it fits in what the stored rows leave of budget.
func (g refusalGroup) addRows(ctx context.Context, tx *sql.Tx, rows []protocol.RefusalRow, budget protocol.RefusalBudget) error {
	knownIDs := map[int64]bool{}
	err := forEachRow(ctx, tx, `SELECT subject_id, aggregation FROM refusals WHERE minute = $1 AND rule_id = $2`, []any{g.minute, g.ruleID}, func(stored *sql.Rows) error {
		var id int64
		var aggregation protocol.Aggregation
		err := stored.Scan(&id, &aggregation)
		knownIDs[id] = true
		budget.Take(aggregation)
		return err
	})
	if err != nil {
		return err
	}
	sums := map[int64]protocol.RefusalRow{}
	var lost protocol.AttributeSet
	for _, row := range rows {
		id := row.ComputeSubjectID()
		for !knownIDs[id] && !budget.Take(row.Aggregation) {
			row.RefusalKey = row.Aggregate(row.Aggregation + 1)
			id = row.ComputeSubjectID()
		}
		knownIDs[id] = true
		lost |= allAttributes &^ row.Aggregation.SelectAttributes(row.Counted)
		if row.Aggregation == protocol.ByRule {
			lost |= lostTenant
		}
		if first, exists := sums[id]; exists {
			row = protocol.RefusalRow{RefusalKey: first.RefusalKey, Count: first.Count + row.Count}
		}
		sums[id] = row
	}
	var values [][]any
	for id, r := range sums {
		values = append(values, []any{id, r.Minute, r.Rule, int(r.Aggregation), r.Reason, r.Tenant, r.User, r.Key, r.IP, int(r.Counted), r.Count, r.Limit, sanitizeText(r.Example)})
	}
	return errors.Join(
		upsertRows(ctx, tx, `refusals (subject_id, `+refusalColumns+`)`,
			`ON CONFLICT (minute, rule_id, subject_id) DO UPDATE SET n = refusals.n + excluded.n`, values),
		upsertRows(ctx, tx, `refusal_groups (minute, rule_id, row_count, lost)`,
			`ON CONFLICT (minute, rule_id) DO UPDATE SET row_count = excluded.row_count, lost = refusal_groups.lost | excluded.lost`,
			[][]any{{g.minute, g.ruleID, len(knownIDs), int(lost)}}))
}

func queryRefusalRows(ctx context.Context, q querier, clauses string, args []any) (rows []protocol.RefusalRow, err error) {
	err = forEachRow(ctx, q, `SELECT `+refusalColumns+` FROM refusals WHERE `+clauses, args, func(stored *sql.Rows) error {
		var r protocol.RefusalRow
		err := stored.Scan(&r.Minute, &r.Rule, &r.Aggregation, &r.Reason, &r.Tenant, &r.User, &r.Key, &r.IP, &r.Counted, &r.Count, &r.Limit, &r.Example)
		rows = append(rows, r)
		return err
	})
	return rows, err
}

// PruneRefusalsAndDemand deletes what ended before the Unix time since.
func (s *Store) PruneRefusalsAndDemand(ctx context.Context, since int64) error {
	return s.writeHistory(ctx, func(tx *sql.Tx) error {
		for _, statement := range []string{`DELETE FROM refusals WHERE minute < $1`, `DELETE FROM refusal_groups WHERE minute < $1`, `DELETE FROM demand WHERE ends < $1`} {
			if _, err := tx.ExecContext(ctx, statement, since); err != nil {
				return err
			}
		}
		return nil
	})
}

// CompactRefusals aggregates the largest groups, oldest first, until at most maxRowCount rows remain or no group
// can shrink. It keeps every total.
func (s *Store) CompactRefusals(ctx context.Context, maxRowCount int64) error {
	for {
		var rowCount int64
		if err := s.db.QueryRowContext(ctx, `SELECT CAST(COALESCE(SUM(row_count), 0) AS BIGINT) FROM refusal_groups`).Scan(&rowCount); err != nil || rowCount <= maxRowCount {
			return err
		}
		groups, err := s.listLargestRefusalGroups(ctx)
		if err != nil {
			return err
		}
		initialCount := rowCount
		for _, group := range groups {
			err := s.writeHistory(ctx, func(tx *sql.Tx) error {
				removedCount, err := group.compact(ctx, tx)
				rowCount -= removedCount
				return err
			})
			if err != nil || rowCount <= maxRowCount {
				return err
			}
		}
		if rowCount == initialCount {
			return nil
		}
	}
}

// listLargestRefusalGroups omits the groups under half the size of the largest, so that a flood is compacted first.
func (s *Store) listLargestRefusalGroups(ctx context.Context) (groups []refusalGroup, err error) {
	const query = `SELECT minute, rule_id FROM refusal_groups WHERE 2 * row_count > (SELECT MAX(row_count) FROM refusal_groups)
		ORDER BY row_count DESC, minute LIMIT $1`
	err = forEachRow(ctx, s.db, query, []any{maxGroupsPerCompaction}, func(rows *sql.Rows) error {
		var group refusalGroup
		err := rows.Scan(&group.minute, &group.ruleID)
		groups = append(groups, group)
		return err
	})
	return groups, err
}

// compact keeps the eighth of the rows with the most refusals, and sums the others by tenant. Only if that removes
// no row does it sum tenants too.
func (g refusalGroup) compact(ctx context.Context, tx *sql.Tx) (removedCount int64, err error) {
	args := []any{g.minute, g.ruleID}
	rows, err := queryRefusalRows(ctx, tx, `minute = $1 AND rule_id = $2 ORDER BY n DESC`, args)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	keptCount := len(rows) / 8
	for _, budget := range []protocol.RefusalBudget{{keptCount, 0, len(rows)}, {0, 0, keptCount}} {
		if _, err := tx.ExecContext(ctx, `DELETE FROM refusals WHERE minute = $1 AND rule_id = $2`, args...); err != nil {
			return 0, err
		}
		if err := g.addRows(ctx, tx, rows, budget); err != nil {
			return 0, err
		}
		var rowCount int64
		err = tx.QueryRowContext(ctx, `SELECT row_count FROM refusal_groups WHERE minute = $1 AND rule_id = $2`, args...).Scan(&rowCount)
		removedCount = int64(len(rows)) - rowCount
		if err != nil || removedCount > 0 {
			break
		}
	}
	return removedCount, err
}
