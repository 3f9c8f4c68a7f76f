// Package store keeps rules, their history, credentials and usage in Postgres or SQLite, with one set of SQL.
//
// It implements storage only. Authorization and the ordering of overrides are in package server.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/semaphore"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/weir-limiter/weir/migrations"
	"github.com/weir-limiter/weir/rule"
)

const (
	// maxConnections lets seven servers, with their listeners, fit in Postgres's default max_connections of 100.
	maxConnections = 12
	// versionTable records the applied migrations.
	versionTable = "schema_versions"
)

// Store is an open database. It is safe for concurrent use, and reconnects automatically.
type Store struct {
	db             *sql.DB
	postgresConfig *pgx.ConnConfig // nil on SQLite
	secret         rule.Secret
	// sqliteWriteLock queues this process's writers, which SQLite's busy handler would make sleep and retry.
	sqliteWriteLock *semaphore.Weighted
}

// Open opens a postgres:// URL or the path of a SQLite file, and migrates its schema. Several servers may open
// one Postgres database concurrently.
func Open(ctx context.Context, database string) (*Store, error) {
	s, err := connect(database, requireWritable)
	if err != nil {
		return nil, err
	}
	s.db.SetMaxOpenConns(maxConnections)
	s.db.SetMaxIdleConns(maxConnections)
	err = s.migrateTo(ctx, goose.MaxVersion)
	if err == nil {
		err = s.loadSecret(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the database: %w", err), s.Close())
	}
	return s, nil
}

// IsPostgres reports whether database is a Postgres URL rather than a file path.
func IsPostgres(database string) bool {
	return strings.HasPrefix(database, "postgres://") || strings.HasPrefix(database, "postgresql://")
}

// hostPolicy says which of a Postgres URL's hosts a connection may use.
type hostPolicy int

const (
	requireWritable hostPolicy = iota
	allowReadOnly
)

func connect(database string, policy hostPolicy) (*Store, error) {
	switch {
	case IsPostgres(database):
		return connectPostgres(database, policy)
	case database == "" || strings.Contains(database, "://") || strings.Contains(database, "host="):
		return nil, errors.New("the database must be a postgres:// URL or the path of a SQLite file")
	}
	return connectSQLite(database)
}

func connectSQLite(path string) (*Store, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// SQLite would create a world-readable file. Its journal files inherit this mode.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	const options = "_txlock=immediate&_pragma=busy_timeout(30000)&_pragma=journal_mode(WAL)&_pragma=synchronous(FULL)"
	fileURL := url.URL{Scheme: "file", Path: path, RawQuery: options}
	db, err := sql.Open("sqlite", fileURL.String())
	return &Store{db: db, sqliteWriteLock: semaphore.NewWeighted(1)}, err
}

func (s *Store) migrateTo(ctx context.Context, version int64) error {
	dialect := goose.DialectSQLite3
	if s.postgresConfig != nil {
		dialect = goose.DialectPostgres
		unlock, err := s.lockMigrations(ctx)
		if err != nil {
			return err
		}
		defer unlock()
	}
	provider, err := goose.NewProvider(dialect, s.db, migrations.Files, goose.WithTableName(versionTable),
		goose.WithGoMigrations(migrations.ListGoMigrations(dialect)...))
	if err != nil {
		return err
	}
	if _, err := provider.UpTo(ctx, version); err != nil {
		return err
	}
	storedVersion, knownVersion, err := provider.GetVersions(ctx)
	if err == nil && storedVersion > knownVersion {
		return newSchemaVersionError(storedVersion, knownVersion)
	}
	return err
}

func newSchemaVersionError(storedVersion, knownVersion int64) error {
	return fmt.Errorf("the schema has version %d and this release supports up to %d: run a newer release", storedVersion, knownVersion)
}

// loadSecret reads the fleet secret, and generates it if the database has none.
func (s *Store) loadSecret(ctx context.Context) error {
	generated, _ := rule.NewSecret().MarshalText()
	return s.WriteTx(ctx, func(tx *sql.Tx) error {
		const statement = `INSERT INTO state (id, secret, revision, stamp) VALUES (1, $1, 0, '') ON CONFLICT DO NOTHING`
		if _, err := tx.ExecContext(ctx, statement, string(generated)); err != nil {
			return err
		}
		var stored []byte
		if err := tx.QueryRowContext(ctx, `SELECT secret FROM state`).Scan(&stored); err != nil {
			return err
		}
		return s.secret.UnmarshalText(stored)
	})
}

// Secret returns the fleet secret, which is generated with the database.
func (s *Store) Secret() *rule.Secret { return &s.secret }

// LatestRevision returns the number of the last write to the rules. It runs one single-row query.
func (s *Store) LatestRevision(ctx context.Context) (int64, error) {
	latest, err := readLatestRevisionID(ctx, s.db)
	return latest.number, err
}

// Ping returns an error unless the database is reachable, has the schema and accepts writes.
func (s *Store) Ping(ctx context.Context) error {
	if s.postgresConfig != nil {
		return s.pingPostgres(ctx)
	}
	_, err := s.LatestRevision(ctx)
	return err
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }
