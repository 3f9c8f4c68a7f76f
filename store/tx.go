package store

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-limiter/weir/server/model"
)

// WriteTx runs work in a transaction, and commits if it returns nil. On Postgres other writers run concurrently
// (read committed); on SQLite the transaction is exclusive.
func (s *Store) WriteTx(ctx context.Context, work func(*sql.Tx) error) error {
	if s.postgresConfig != nil {
		return s.runTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx *sql.Tx) error {
			// Releases the locks of a server that is frozen or partitioned during the transaction.
			if _, err := tx.ExecContext(ctx, `SET LOCAL idle_in_transaction_session_timeout = '20s'`); err != nil {
				return err
			}
			return work(tx)
		})
	}
	if err := s.sqliteWriteLock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.sqliteWriteLock.Release(1)
	return s.runTx(ctx, nil, work)
}

// ReadTx runs work on one consistent view of the database.
func (s *Store) ReadTx(ctx context.Context, work func(*sql.Tx) error) error {
	return s.runTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, work)
}

// writeSerialized is [Store.WriteTx] with the state row locked, which serializes such writes across servers.
func (s *Store) writeSerialized(ctx context.Context, work func(*sql.Tx) error) error {
	return s.WriteTx(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `UPDATE state SET id = 1`); err != nil {
			return err
		}
		return work(tx)
	})
}

func (s *Store) runTx(ctx context.Context, options *sql.TxOptions, work func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// querier is a transaction or the connection pool.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// forEachRow calls scan for every row of a query.
func forEachRow(ctx context.Context, q querier, query string, args []any, scan func(*sql.Rows) error) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// requireRow returns the result of a query by key, or [model.ErrNotFound] prefixed with description.
func requireRow[T any](rows []T, queryErr error, description string) (row T, _ error) {
	switch {
	case queryErr != nil:
		return row, queryErr
	case len(rows) == 0:
		return row, fmt.Errorf("%s: %w", description, model.ErrNotFound)
	}
	return rows[0], nil
}

// Statements have about 200 parameters, because the SQLite driver's binding cost is quadratic in their number.
const (
	rowsPerInsert   = 40
	maxInListLength = 200
)

// insertRows inserts rows into table, which has the form "name (columns)".
func insertRows(ctx context.Context, tx *sql.Tx, table string, rows [][]any) error {
	return upsertRows(ctx, tx, table, "", rows)
}

// upsertRows is insertRows with an ON CONFLICT clause.
func upsertRows(ctx context.Context, tx *sql.Tx, table, onConflict string, rows [][]any) error {
	for batch := range slices.Chunk(rows, rowsPerInsert) {
		if _, err := tx.ExecContext(ctx, formatUpsert(table, onConflict, batch), slices.Concat(batch...)...); err != nil {
			return err
		}
	}
	return nil
}

// upsertManyRows is upsertRows for thousands of rows. On SQLite it runs one prepared statement per row, because a
// statement with several rows is parsed each time, and copies every page that it changes to a statement journal.
func (s *Store) upsertManyRows(ctx context.Context, tx *sql.Tx, table, onConflict string, rows [][]any) error {
	if s.postgresConfig != nil || len(rows) == 0 {
		return upsertRows(ctx, tx, table, onConflict, rows)
	}
	statement, err := tx.PrepareContext(ctx, formatUpsert(table, onConflict, rows[:1]))
	if err != nil {
		return err
	}
	defer statement.Close()
	// The driver would watch a cancelable context with a goroutine per row. The transaction still ends with ctx.
	rowCtx := context.WithoutCancel(ctx)
	for _, row := range rows {
		if _, err := statement.ExecContext(rowCtx, row...); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

func formatUpsert(table, onConflict string, rows [][]any) string {
	tuples := make([]string, len(rows))
	for i, row := range rows {
		tuples[i] = "(" + formatPlaceholders(1+i*len(row), len(row)) + ")"
	}
	return "INSERT INTO " + table + " VALUES " + strings.Join(tuples, ", ") + " " + onConflict
}

// formatPlaceholders returns "$first, ..." for count parameters.
func formatPlaceholders(first, count int) string {
	names := make([]string, count)
	for i := range names {
		names[i] = "$" + strconv.Itoa(first+i)
	}
	return strings.Join(names, ", ")
}

func toArguments[T any](values []T) []any {
	args := make([]any, len(values))
	for i, value := range values {
		args[i] = value
	}
	return args
}
