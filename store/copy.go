package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"

	"github.com/weir-limiter/weir/migrations"
)

var errTargetInUse = errors.New("the target is not empty: copy to a new file, or to a database on which no server has run")

// Copy copies the source database into an empty target, on either engine, and returns the number of rows. It reads
// one consistent view, so the source may be in use, and writes in one transaction. The target gets the source's
// schema version, so a copy made before an upgrade opens in the previous release.
func Copy(ctx context.Context, sourceDatabase, targetDatabase string) (rowCount int, err error) {
	if !IsPostgres(sourceDatabase) {
		if _, err := os.Stat(sourceDatabase); err != nil {
			return 0, err
		}
	}
	source, err := connect(sourceDatabase, allowReadOnly)
	if err != nil {
		return 0, err
	}
	defer source.Close()
	var version int64
	if err := source.db.QueryRowContext(ctx, `SELECT MAX(version_id) FROM `+versionTable).Scan(&version); err != nil {
		return 0, fmt.Errorf("the source is unreachable, or is not a Weir database: %w", err)
	}
	target, err := connect(targetDatabase, requireWritable)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	// Other errors are ignored here, because a new database has no audit table yet.
	if err := requireUnused(ctx, target.db); errors.Is(err, errTargetInUse) {
		return 0, err
	}
	if err := target.migrateTo(ctx, version); err != nil {
		return 0, fmt.Errorf("migrate the target: %w", err)
	}
	err = source.ReadTx(ctx, func(sourceTx *sql.Tx) error {
		return target.writeSerialized(ctx, func(targetTx *sql.Tx) error {
			rowCount, err = copyTables(ctx, sourceTx, targetTx, version)
			return err
		})
	})
	return rowCount, err
}

// requireUnused relies on the audit entries that a server's first start records.
func requireUnused(ctx context.Context, q querier) error {
	var entryCount int
	if err := q.QueryRowContext(ctx, `SELECT COUNT(*) FROM audit`).Scan(&entryCount); err != nil || entryCount == 0 {
		return err
	}
	return errTargetInUse
}

func copyTables(ctx context.Context, source, target *sql.Tx, version int64) (totalRowCount int, _ error) {
	if err := requireUnused(ctx, target); err != nil {
		return 0, err
	}
	tables, err := listTables(version)
	if err != nil {
		return 0, err
	}
	for _, table := range tables {
		rowCount, err := copyTable(ctx, source, target, table)
		if err != nil {
			return 0, fmt.Errorf("copy %s: %w", table, err)
		}
		totalRowCount += rowCount
	}
	return totalRowCount, nil
}

func copyTable(ctx context.Context, source, target *sql.Tx, table string) (rowCount int, err error) {
	if _, err := target.ExecContext(ctx, `DELETE FROM `+table); err != nil {
		return 0, err
	}
	var columns []string
	var batch [][]any
	flushBatch := func() error {
		rows := batch
		batch = nil
		return insertRows(ctx, target, table+` ("`+strings.Join(columns, `", "`)+`")`, rows)
	}
	err = forEachRow(ctx, source, `SELECT * FROM `+table, nil, func(rows *sql.Rows) (err error) {
		columns, err = rows.Columns()
		if err != nil {
			return err
		}
		row := make([]any, len(columns))
		pointers := make([]any, len(columns))
		for i := range row {
			pointers[i] = &row[i]
		}
		if err := rows.Scan(pointers...); err != nil {
			return err
		}
		rowCount++
		batch = append(batch, row)
		if len(batch) == rowsPerInsert {
			return flushBatch()
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return rowCount, flushBatch()
}

var createTablePattern = regexp.MustCompile(`(?m)^CREATE TABLE (\w+)`)

// listTables returns the tables that the migrations up to version create. A Postgres database may also contain
// another application's tables.
func listTables(version int64) (tables []string, _ error) {
	files, err := fs.Glob(migrations.Files, "*.sql")
	if err != nil {
		return nil, err
	}
	if knownVersion := int64(len(files) + len(migrations.ListGoMigrations(goose.DialectSQLite3))); version > knownVersion {
		return nil, newSchemaVersionError(version, knownVersion)
	}
	for _, name := range files {
		if fileVersion, _ := goose.NumericComponent(name); fileVersion > version {
			break
		}
		text, err := migrations.Files.ReadFile(name)
		if err != nil {
			return nil, err
		}
		for _, match := range createTablePattern.FindAllSubmatch(text, -1) {
			tables = append(tables, string(match[1]))
		}
	}
	return tables, nil
}
