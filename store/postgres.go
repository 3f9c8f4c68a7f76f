package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3/lock"
)

const (
	// defaultConnectTimeout covers two lost SYN packets (1 s + 2 s) and a TLS handshake.
	defaultConnectTimeout = 5 * time.Second
	// connectionLifetime bounds how long a server uses a former primary that still accepts writes.
	connectionLifetime = time.Minute
	// migrationLockTimeout is far above the duration of any migration.
	migrationLockTimeout = 10 * time.Minute
	// migrationLockRetryDelay is about the duration of a start without migrations, which holds the lock too.
	migrationLockRetryDelay = 100 * time.Millisecond
)

var errReadOnly = errors.New("the database is read-only (a standby, or default_transaction_read_only is on)")

func connectPostgres(databaseURL string, policy hostPolicy) (*Store, error) {
	config, err := pgx.ParseConfig(databaseURL)
	if err != nil && strings.Contains(err.Error(), "failed to parse as URL") { // that error can quote the password
		return nil, errors.New("invalid database URL: use postgres://user:password@host:port/name, and percent-encode any of @ / ? % in the password")
	}
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = defaultConnectTimeout
	}
	// The default of target_session_attrs: skip the standbys among the URL's hosts.
	if config.ValidateConnect == nil && policy == requireWritable {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	// Named prepared statements belong to a session, which a transaction pooler does not preserve.
	if config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	db := stdlib.OpenDB(*config)
	db.SetConnMaxLifetime(connectionLifetime)
	return &Store{db: db, postgresConfig: config}, nil
}

// pingPostgres also detects a host that became read-only after the connection was validated.
func (s *Store) pingPostgres(ctx context.Context) error {
	var readOnly bool
	err := s.db.QueryRowContext(ctx, `SELECT current_setting('transaction_read_only') = 'on' FROM state`).Scan(&readOnly)
	if err != nil || !readOnly {
		return err
	}
	// Close the idle connections, so that their replacements search the URL's hosts for the primary.
	s.db.SetMaxIdleConns(0)
	s.db.SetMaxIdleConns(maxConnections)
	return errReadOnly
}

// lockMigrations takes a transaction-level advisory lock, which unlike a session-level one works through a
// transaction pooler. It polls, so that waiting servers do not occupy the pooler's connections.
func (s *Store) lockMigrations(ctx context.Context) (unlock func(), _ error) {
	deadline := time.Now().Add(migrationLockTimeout)
	for time.Now().Before(deadline) {
		tx, err := s.db.BeginTx(ctx, nil)
		if err != nil {
			return nil, err
		}
		var acquired bool
		err = tx.QueryRowContext(ctx, `SELECT pg_try_advisory_xact_lock($1)`, lock.DefaultLockID).Scan(&acquired)
		if acquired {
			return func() { _ = tx.Rollback() }, nil
		}
		if err := errors.Join(err, tx.Rollback()); err != nil {
			return nil, err
		}
		time.Sleep(migrationLockRetryDelay)
	}
	return nil, fmt.Errorf("another server has held the migration lock for %v", migrationLockTimeout)
}
