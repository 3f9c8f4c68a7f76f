package store

import (
	"context"
	"database/sql"
)

// Alert is one firing of a condition, identified by Kind, Subject and FiredAt.
type Alert struct {
	Kind, Subject, Message string
	FiredAt                int64
	// ResolvedAt is zero while the alert is firing.
	ResolvedAt int64
	// ExpiresAt is when a quota alert resolves unless its counter is read again. It is zero for other kinds.
	ExpiresAt int64
	// State is opaque to the store.
	State string
	// An alert has two notifications, firing and resolved. ProcessedCount is how many of them were delivered
	// or abandoned, and DeliveredCount is how many were delivered.
	ProcessedCount, DeliveredCount int
	DeliveryError                  string
}

// GetAlertSettings returns the text that [Store.SwapAlertSettings] stored, or "" if there is none.
func (s *Store) GetAlertSettings(ctx context.Context) (settings string, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COALESCE(MAX(settings), '') FROM fleet_alerting`).Scan(&settings)
	return settings, err
}

// SwapAlertSettings stores settings if the stored text equals expected, and reports whether it did.
func (s *Store) SwapAlertSettings(ctx context.Context, expected, settings string) (swapped bool, err error) {
	return s.writeOneRow(ctx, `INSERT INTO fleet_alerting (id, settings, watcher, lease_ends) VALUES (1, $1, '', 0)
		ON CONFLICT (id) DO UPDATE SET settings = excluded.settings WHERE fleet_alerting.settings = $2`, settings, expected)
}

// AcquireAlertLease makes serverID the alert evaluator until expiresAt, unless another server's lease is valid at now.
func (s *Store) AcquireAlertLease(ctx context.Context, serverID string, now, expiresAt int64) (acquired bool, err error) {
	return s.writeOneRow(ctx, `INSERT INTO fleet_alerting (id, settings, watcher, lease_ends) VALUES (1, '', $1, $2)
		ON CONFLICT (id) DO UPDATE SET watcher = excluded.watcher, lease_ends = excluded.lease_ends
		WHERE fleet_alerting.watcher = excluded.watcher OR fleet_alerting.lease_ends <= $3`, serverID, expiresAt, now)
}

// writeOneRow commits a conditional statement, and reports whether it changed a row.
func (s *Store) writeOneRow(ctx context.Context, statement string, args ...any) (changed bool, err error) {
	var rowCount int64
	err = s.WriteTx(ctx, func(tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, statement, args...)
		if err != nil {
			return err
		}
		rowCount, err = result.RowsAffected()
		return err
	})
	return err == nil && rowCount == 1, err
}

const alertColumns = `kind, subject, message, fired, resolved, lapses, state, notices, delivered, delivery_error`

// SaveAlerts inserts or updates distinct alerts in one transaction.
func (s *Store) SaveAlerts(ctx context.Context, alerts []*Alert) error {
	if len(alerts) == 0 {
		return nil
	}
	rows := make([][]any, len(alerts))
	for i, a := range alerts {
		rows[i] = []any{a.Kind, a.Subject, a.Message, a.FiredAt, a.ResolvedAt, a.ExpiresAt, a.State, a.ProcessedCount, a.DeliveredCount, a.DeliveryError}
	}
	return s.WriteTx(ctx, func(tx *sql.Tx) error {
		return upsertRows(ctx, tx, `fleet_alerts (`+alertColumns+`)`, `ON CONFLICT (kind, subject, fired) DO UPDATE
			SET resolved = excluded.resolved, lapses = excluded.lapses, state = excluded.state,
			notices = excluded.notices, delivered = excluded.delivered, delivery_error = excluded.delivery_error`, rows)
	})
}

// ListOpenAlerts returns the alerts that are firing or have an unprocessed notification, oldest first.
func (s *Store) ListOpenAlerts(ctx context.Context) ([]*Alert, error) {
	return s.queryAlerts(ctx, `WHERE notices < 2 ORDER BY fired`)
}

// ListAlerts returns one page of alerts: firing before resolved, and then newest first.
func (s *Store) ListAlerts(ctx context.Context, limit, offset int) ([]*Alert, error) {
	return s.queryAlerts(ctx, `ORDER BY resolved > 0, fired DESC, kind, subject LIMIT $1 OFFSET $2`, limit, offset)
}

func (s *Store) queryAlerts(ctx context.Context, clauses string, args ...any) (alerts []*Alert, err error) {
	err = forEachRow(ctx, s.db, `SELECT `+alertColumns+` FROM fleet_alerts `+clauses, args, func(rows *sql.Rows) error {
		a := &Alert{}
		alerts = append(alerts, a)
		return rows.Scan(&a.Kind, &a.Subject, &a.Message, &a.FiredAt, &a.ResolvedAt, &a.ExpiresAt, &a.State, &a.ProcessedCount, &a.DeliveredCount, &a.DeliveryError)
	})
	return alerts, err
}
