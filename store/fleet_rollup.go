package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/internal/protocol"
)

// Rollup holds what a range of log entries adds to the history tables.
type Rollup struct {
	Counts  map[CountKey]int64
	Usage   map[UsageKey]int64
	Windows map[WindowKey]Window
	// Refusals and Demand are in order of arrival.
	Refusals []protocol.RefusalRow
	Demand   map[DemandKey][]TimedDelta
	// Tops maps a bucket to a function that merges new samples into its stored top lists, which may be "".
	Tops map[Bucket]func(stored string) (string, error)
}

// These bound one rollup transaction to a few seconds, because on SQLite it blocks every other writer.
const (
	maxRollupEntries = 500
	maxRollupBytes   = 8 << 20
)

var errRollupBatchFull = errors.New("the rollup batch is full")

// RollUpFleetLog aggregates each entry exactly once, however many servers call it. It skips entries of
// excludedKind, deletes aggregated entries written before retainSince, and reports whether entries remain.
func (s *Store) RollUpFleetLog(ctx context.Context, excludedKind string, retainSince int64, aggregate func([]LogEntry) Rollup) (hasMore bool, err error) {
	head, err := s.GetFleetLogHead(ctx)
	if err != nil {
		return false, err
	}
	err = s.advanceCursor(ctx, rollupCursor, func(tx *sql.Tx, position int64) (int64, error) {
		var entries []LogEntry
		byteCount := 0
		err := scanLogEntries(ctx, tx, `LIMIT $4`, []any{position, head, excludedKind, maxRollupEntries}, func(entry LogEntry) error {
			entries = append(entries, entry)
			byteCount += len(entry.Body)
			if byteCount > maxRollupBytes || len(entries) == maxRollupEntries {
				return errRollupBatchFull
			}
			return nil
		})
		hasMore = errors.Is(err, errRollupBatchFull)
		switch {
		case hasMore:
			position = entries[len(entries)-1].Position
		case err != nil:
			return 0, err
		default:
			position = max(position, head)
		}
		if err := aggregate(entries).write(ctx, tx); err != nil {
			return 0, err
		}
		_, err = tx.ExecContext(ctx, `DELETE FROM fleet_log WHERE place <= $1 AND at < $2`, position, retainSince)
		return position, err
	})
	return hasMore, err
}

func (r Rollup) write(ctx context.Context, tx *sql.Tx) error {
	var countRows, windowRows, topRows [][]any
	for key, count := range r.Counts {
		countRows = append(countRows, []any{key.Step, key.Series, key.At, key.Class, count})
	}
	for key, window := range r.Windows {
		windowRows = append(windowRows, []any{int64(key.Counter), key.Region, window.EndsAt, window.Body})
	}
	for bucket, merge := range r.Tops {
		var stored string
		err := tx.QueryRowContext(ctx, `SELECT body FROM fleet_tops WHERE step = $1 AND series = $2 AND at = $3`,
			bucket.Step, bucket.Series, bucket.At).Scan(&stored)
		if err != nil && !errors.Is(err, sql.ErrNoRows) {
			return err
		}
		merged, err := merge(stored)
		if err != nil {
			return err
		}
		topRows = append(topRows, []any{bucket.Step, bucket.Series, bucket.At, merged})
	}
	for key, deltas := range r.Demand {
		if err := key.addDemand(ctx, tx, deltas); err != nil {
			return err
		}
	}
	return errors.Join(
		addRefusals(ctx, tx, r.Refusals),
		upsertRows(ctx, tx, `fleet_counts (step, series, at, class, n)`,
			`ON CONFLICT (step, series, at, class) DO UPDATE SET n = fleet_counts.n + excluded.n`, countRows),
		upsertRows(ctx, tx, `fleet_windows (counter, region, ends, body)`,
			`ON CONFLICT (counter, region) DO UPDATE SET ends = excluded.ends, body = excluded.body`, windowRows),
		upsertRows(ctx, tx, `fleet_tops (step, series, at, body)`,
			`ON CONFLICT (step, series, at) DO UPDATE SET body = excluded.body`, topRows),
		addUsage(ctx, tx, r.Usage))
}

// Retention gives the oldest time that is kept, for each kind of record. Usage is never deleted.
type Retention struct {
	// Counts and Tops are keyed by step.
	Counts, Tops                 map[int64]int64
	Peaks, Windows, Alerts, Runs int64
}

// PruneFleet deletes the records that are older than retention allows.
func (s *Store) PruneFleet(ctx context.Context, retention Retention) error {
	statements := []string{
		fmt.Sprintf(`DELETE FROM fleet_peaks WHERE at < %d`, retention.Peaks),
		fmt.Sprintf(`DELETE FROM fleet_windows WHERE ends < %d`, retention.Windows),
		fmt.Sprintf(`DELETE FROM fleet_alerts WHERE resolved BETWEEN 1 AND %d`, retention.Alerts),
		fmt.Sprintf(`DELETE FROM fleet_runs WHERE at < %d`, retention.Runs),
	}
	for table, steps := range map[string]map[int64]int64{"fleet_counts": retention.Counts, "fleet_tops": retention.Tops} {
		for step, since := range steps {
			statements = append(statements, fmt.Sprintf(`DELETE FROM %s WHERE step = %d AND at < %d`, table, step, since))
		}
	}
	for _, statement := range statements {
		if err := s.writeHistory(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, statement)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// writeHistory runs work under the rollup cursor's lock, so that it cannot deadlock with another history writer.
func (s *Store) writeHistory(ctx context.Context, work func(*sql.Tx) error) error {
	return s.advanceCursor(ctx, rollupCursor, func(tx *sql.Tx, position int64) (int64, error) {
		return position, work(tx)
	})
}
