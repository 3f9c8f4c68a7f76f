// Package migrations holds the schema: numbered SQL that runs unchanged on Postgres and SQLite, and numbered Go
// migrations that rewrite stored JSON. Times are BIGINT, and a released file is never edited.
package migrations

import (
	"context"
	"database/sql"
	"embed"
	"fmt"

	"github.com/pressly/goose/v3"
)

// Files holds every SQL migration.
//
//go:embed *.sql
var Files embed.FS

// ListGoMigrations returns every Go migration. Each version is the number in the name of its file.
func ListGoMigrations(dialect goose.Dialect) []*goose.Migration {
	return []*goose.Migration{
		newRedactSamplesMigration(4, dialect),
		newFingerprintCredentialsMigration(6, dialect),
	}
}

// eraseOldRows removes the previous versions of rewritten rows from SQLite's free pages and write-ahead log. On
// Postgres, autovacuum reclaims them.
func eraseOldRows(ctx context.Context, db *sql.DB, dialect goose.Dialect) error {
	if dialect != goose.DialectSQLite3 {
		return nil
	}
	if _, err := db.ExecContext(ctx, `VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`); err != nil {
		return fmt.Errorf("rewrite the database file, which needs twice its size in free space: %w", err)
	}
	return nil
}
