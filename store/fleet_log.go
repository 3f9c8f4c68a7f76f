package store

import (
	"context"
	"database/sql"
	"slices"
)

// LogEntry is a row of the fleet's event log. All times in the fleet's tables are Unix seconds.
type LogEntry struct {
	// Position starts at 1 and follows commit order without gaps.
	Position, At         int64
	ServerID, Kind, Body string
}

// The names of the log's cursors in table fleet_marks.
const (
	headCursor   = "head"
	rollupCursor = "rolled"
)

// advanceCursor runs work in a transaction that locks the named cursor, and sets the cursor to the returned position.
func (s *Store) advanceCursor(ctx context.Context, name string, work func(tx *sql.Tx, position int64) (int64, error)) error {
	return s.WriteTx(ctx, func(tx *sql.Tx) error {
		var position int64
		err := tx.QueryRowContext(ctx, `INSERT INTO fleet_marks (name, place) VALUES ($1, 0)
			ON CONFLICT (name) DO UPDATE SET place = fleet_marks.place RETURNING place`, name).Scan(&position)
		if err != nil {
			return err
		}
		position, err = work(tx, position)
		if err != nil {
			return err
		}
		_, err = tx.ExecContext(ctx, `UPDATE fleet_marks SET place = $1 WHERE name = $2`, position, name)
		return err
	})
}

// AppendFleetLog appends the entries that buildEntries returns, in one transaction. buildEntries receives the
// last stored report sequence number of each of runIDs. It must skip reports up to that number, and update the map.
func (s *Store) AppendFleetLog(ctx context.Context, now int64, runIDs []string, buildEntries func(sequences map[string]int64) ([]LogEntry, error)) error {
	return s.advanceCursor(ctx, headCursor, func(tx *sql.Tx, head int64) (int64, error) {
		sequences, err := readReportSequences(ctx, tx, runIDs)
		if err != nil {
			return 0, err
		}
		entries, err := buildEntries(sequences)
		if err != nil {
			return 0, err
		}
		var entryRows, runRows [][]any
		for _, entry := range entries {
			head++
			entryRows = append(entryRows, []any{head, now, entry.ServerID, entry.Kind, entry.Body})
		}
		for runID, sequence := range sequences {
			runRows = append(runRows, []any{runID, sequence, now})
		}
		if err := insertRows(ctx, tx, `fleet_log (place, at, server, kind, body)`, entryRows); err != nil {
			return 0, err
		}
		return head, upsertRows(ctx, tx, `fleet_runs (run, number, at)`,
			`ON CONFLICT (run) DO UPDATE SET number = excluded.number, at = excluded.at`, runRows)
	})
}

func readReportSequences(ctx context.Context, tx *sql.Tx, runIDs []string) (map[string]int64, error) {
	sequences := make(map[string]int64, len(runIDs))
	for chunk := range slices.Chunk(runIDs, maxInListLength) {
		query := `SELECT run, number FROM fleet_runs WHERE run IN (` + formatPlaceholders(1, len(chunk)) + `)`
		err := forEachRow(ctx, tx, query, toArguments(chunk), func(rows *sql.Rows) error {
			var runID string
			var sequence int64
			err := rows.Scan(&runID, &sequence)
			sequences[runID] = sequence
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return sequences, nil
}

// GetFleetLogHead returns the position of the last entry. It decreases only when the database is restored.
func (s *Store) GetFleetLogHead(ctx context.Context) (head int64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(place), 0) FROM fleet_marks WHERE name = $1`, headCursor).Scan(&head)
	return head, err
}

// ScanFleetLog calls visit for each entry with a position in (after, last], in order, except those whose kind
// starts with a non-empty excludedKind.
func (s *Store) ScanFleetLog(ctx context.Context, after, last int64, excludedKind string, visit func(LogEntry) error) error {
	return scanLogEntries(ctx, s.db, "", []any{after, last, excludedKind}, visit)
}

// scanLogEntries takes the position range and the excluded kind as the first three of args.
func scanLogEntries(ctx context.Context, q querier, limitClause string, args []any, visit func(LogEntry) error) error {
	query := `SELECT place, at, server, kind, body FROM fleet_log WHERE place > $1 AND place <= $2 AND ($3 = '' OR kind NOT LIKE $3 || '%') ORDER BY place ` + limitClause
	return forEachRow(ctx, q, query, args, func(rows *sql.Rows) error {
		var entry LogEntry
		if err := rows.Scan(&entry.Position, &entry.At, &entry.ServerID, &entry.Kind, &entry.Body); err != nil {
			return err
		}
		return visit(entry)
	})
}
