package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	channelPrefix = "weir_"
	// listenerPingInterval is how long a listener is idle before it pings. Callers poll, so a dead connection
	// only adds latency and need not be detected sooner.
	listenerPingInterval = 10 * time.Second
	// listenerRetryDelay is the service's poll interval: reconnecting faster gains nothing.
	listenerRetryDelay = 500 * time.Millisecond
)

// Notify wakes every server's [Store.Listen] on topic when tx commits.
func (s *Store) Notify(ctx context.Context, tx *sql.Tx, topic string) error {
	if s.postgresConfig == nil {
		return nil
	}
	_, err := tx.ExecContext(ctx, `SELECT pg_notify($1, '')`, channelPrefix+topic)
	return err
}

// Listen calls onNotify after each [Store.Notify] on topic and after each reconnection, until ctx is done.
// Notifications can be lost (always on SQLite and behind a transaction pooler), so the caller must also poll.
func (s *Store) Listen(ctx context.Context, topic string, onNotify func()) {
	for s.postgresConfig != nil && ctx.Err() == nil {
		s.listenUntilDisconnected(ctx, topic, onNotify)
		select {
		case <-ctx.Done():
		case <-time.After(listenerRetryDelay):
		}
	}
	<-ctx.Done()
}

// listenUntilDisconnected returns no error, because the caller's poll reports the same one.
func (s *Store) listenUntilDisconnected(ctx context.Context, topic string, onNotify func()) {
	conn, err := pgx.ConnectConfig(ctx, s.postgresConfig)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{channelPrefix + topic}.Sanitize()); err != nil {
		return
	}
	callWithTimeout := func(call func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, listenerPingInterval)
		defer cancel()
		return call(ctx)
	}
	waitForNotification := func(ctx context.Context) error {
		_, err := conn.WaitForNotification(ctx)
		return err
	}
	for {
		onNotify()
		if callWithTimeout(waitForNotification) != nil && callWithTimeout(conn.Ping) != nil {
			return
		}
	}
}
