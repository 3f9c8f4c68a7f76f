package store

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// directoryLogRetention is how long a server can be without its database and still catch up without a full load.
	directoryLogRetention = 15 * time.Minute
	// directoryLoadBatch bounds the memory of a full load at about 10 MB above the directory's own.
	directoryLoadBatch = 100_000
)

// ErrDirectoryChanged means that the directory is not at the version that the caller has.
var ErrDirectoryChanged = errors.New("the directory has another version")

// GetEmptyDirectoryVersion returns the version of a directory that was never written.
func (s *Store) GetEmptyDirectoryVersion() protocol.DirectoryVersion {
	return protocol.DirectoryVersion{Stamp: s.secret.Fingerprint("empty directory")}
}

func (s *Store) readDirectoryVersion(ctx context.Context, q querier) (protocol.DirectoryVersion, error) {
	var version protocol.DirectoryVersion
	err := q.QueryRowContext(ctx, `SELECT number, stamp FROM directory_log ORDER BY number DESC LIMIT 1`).Scan(&version.Number, &version.Stamp)
	if errors.Is(err, sql.ErrNoRows) {
		return s.GetEmptyDirectoryVersion(), nil
	}
	return version, err
}

// WriteDirectory commits changes with their audit entry, and also deletes the keys of the deleted tenants. It returns
// [ErrDirectoryChanged] unless the directory is at base.
func (s *Store) WriteDirectory(ctx context.Context, actor Actor, event model.AuditEvent, base protocol.DirectoryVersion, changes directory.Changes) error {
	return s.writeSerialized(ctx, func(tx *sql.Tx) error {
		current, err := s.readDirectoryVersion(ctx, tx)
		if err != nil {
			return err
		}
		if current != base {
			return ErrDirectoryChanged
		}
		if err := s.upsertDirectoryRows(ctx, tx, &changes); err != nil {
			return err
		}
		if err := deleteDirectoryRows(ctx, tx, &changes); err != nil {
			return err
		}
		if err := appendDirectoryLog(ctx, tx, base.Number+1, changes); err != nil {
			return err
		}
		if err := insertAuditEntry(ctx, tx, actor, event); err != nil {
			return err
		}
		return s.Notify(ctx, tx, ChangeTopic)
	})
}

func (s *Store) upsertDirectoryRows(ctx context.Context, tx *sql.Tx, changes *directory.Changes) error {
	tenantRows := make([][]any, len(changes.Tenants))
	for i, tenant := range changes.Tenants {
		attributes, _ := json.Marshal(tenant.Attributes) // a map of strings always encodes
		tenantRows[i] = []any{tenant.ID, tenant.Tier, tenant.BillingAnchor, string(attributes)}
	}
	err := s.upsertManyRows(ctx, tx, `tenants (id, tier, billing_anchor, attributes)`,
		`ON CONFLICT (id) DO UPDATE SET tier = excluded.tier, billing_anchor = excluded.billing_anchor, attributes = excluded.attributes`, tenantRows)
	if err != nil {
		return err
	}
	keyRows := make([][]any, len(changes.Keys))
	for i, key := range changes.Keys {
		keyRows[i] = []any{key.ID.String(), key.Tenant, key.User, key.Name, encodeEndTime(key.Expires)}
	}
	// In the order of the primary key, each page of its index is read and written once.
	slices.SortFunc(keyRows, func(a, b []any) int { return strings.Compare(a[0].(string), b[0].(string)) })
	return s.upsertManyRows(ctx, tx, `tenant_keys (id, tenant, user_name, name, expires)`,
		`ON CONFLICT (id) DO UPDATE SET tenant = excluded.tenant, user_name = excluded.user_name, name = excluded.name, expires = excluded.expires`, keyRows)
}

// deleteDirectoryRows appends the keys of the deleted tenants to changes.DeletedKeys.
func deleteDirectoryRows(ctx context.Context, tx *sql.Tx, changes *directory.Changes) error {
	for ids := range slices.Chunk(changes.DeletedKeys, maxInListLength) {
		args := make([]any, len(ids))
		for i, id := range ids {
			args[i] = id.String()
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM tenant_keys WHERE id IN (`+formatPlaceholders(1, len(ids))+`)`, args...); err != nil {
			return err
		}
	}
	changes.DeletedKeys = slices.Clip(changes.DeletedKeys)
	for ids := range slices.Chunk(changes.DeletedTenants, maxInListLength) {
		list := `(` + formatPlaceholders(1, len(ids)) + `)`
		err := forEachKey(ctx, tx, `DELETE FROM tenant_keys WHERE tenant IN `+list+` RETURNING `+keyColumns, toArguments(ids), func(key directory.Key) {
			changes.DeletedKeys = append(changes.DeletedKeys, key.ID)
		})
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM tenants WHERE id IN `+list, toArguments(ids)...); err != nil {
			return err
		}
	}
	return nil
}

func appendDirectoryLog(ctx context.Context, tx *sql.Tx, number int64, changes directory.Changes) error {
	changes.Keys = slices.Clone(changes.Keys)
	for i := range changes.Keys {
		changes.Keys[i].Name = "" // workers don't need it
	}
	body, err := json.Marshal(changes)
	if err != nil {
		return err
	}
	now := time.Now()
	// The previous entry stays, because a follower needs its stamp. Entries are in the order of time, so the
	// subquery stops at the first one that is kept.
	const prune = `DELETE FROM directory_log WHERE number < COALESCE(
		(SELECT number FROM directory_log WHERE at >= $1 ORDER BY number LIMIT 1), $2) - 1`
	if _, err := tx.ExecContext(ctx, prune, now.Add(-directoryLogRetention).UnixMicro(), number); err != nil {
		return err
	}
	return insertRows(ctx, tx, `directory_log (number, stamp, at, changes)`, [][]any{{number, rand.Text(), now.UnixMicro(), string(body)}})
}

// FollowDirectory calls apply for each write after since, in order. It returns [ErrDirectoryChanged] if the log does
// not reach back to since, or the database was restored: call [Store.LoadDirectory] then.
func (s *Store) FollowDirectory(ctx context.Context, since protocol.DirectoryVersion, apply func(*protocol.DirectoryUpdate) error) error {
	if latest, err := s.readDirectoryVersion(ctx, s.db); err != nil || latest == since {
		return err
	}
	return s.ReadTx(ctx, func(tx *sql.Tx) error {
		var matchCount int
		err := tx.QueryRowContext(ctx, `SELECT COUNT(*) FROM directory_log WHERE number = $1 AND stamp = $2`, since.Number, since.Stamp).Scan(&matchCount)
		if err != nil {
			return err
		}
		if matchCount == 0 {
			return ErrDirectoryChanged
		}
		return forEachRow(ctx, tx, `SELECT number, stamp, changes FROM directory_log WHERE number > $1 ORDER BY number`, []any{since.Number}, func(rows *sql.Rows) error {
			update := &protocol.DirectoryUpdate{Version: &protocol.DirectoryVersion{}}
			if err := rows.Scan(&update.Version.Number, &update.Version.Stamp, jsonColumn{&update.Changes}); err != nil {
				return err
			}
			return apply(update)
		})
	})
}

// LoadDirectory reads every tenant and key.
func (s *Store) LoadDirectory(ctx context.Context) (d *directory.Directory, version protocol.DirectoryVersion, err error) {
	d = directory.New(s.secret)
	var batch directory.Changes
	applyIfFull := func() {
		if batch.CountRecords() == directoryLoadBatch {
			d.Apply(&batch)
			batch = directory.Changes{}
		}
	}
	err = s.ReadTx(ctx, func(tx *sql.Tx) (err error) {
		version, err = s.readDirectoryVersion(ctx, tx)
		if err != nil {
			return err
		}
		err = forEachTenant(ctx, tx, `SELECT `+tenantColumns+` FROM tenants`, nil, func(tenant directory.Tenant) {
			batch.Tenants = append(batch.Tenants, tenant)
			applyIfFull()
		})
		if err != nil {
			return err
		}
		return forEachKey(ctx, tx, `SELECT `+keyColumns+` FROM tenant_keys`, nil, func(key directory.Key) {
			batch.Keys = append(batch.Keys, key)
			applyIfFull()
		})
	})
	d.Apply(&batch)
	return d, version, err
}

const (
	tenantColumns = `id, tier, billing_anchor, attributes`
	keyColumns    = `id, tenant, user_name, name, expires`
)

func forEachTenant(ctx context.Context, q querier, statement string, args []any, visit func(directory.Tenant)) error {
	return forEachRow(ctx, q, statement, args, func(rows *sql.Rows) error {
		var tenant directory.Tenant
		err := rows.Scan(&tenant.ID, &tenant.Tier, &tenant.BillingAnchor, jsonColumn{&tenant.Attributes})
		visit(tenant)
		return err
	})
}

func forEachKey(ctx context.Context, q querier, statement string, args []any, visit func(directory.Key)) error {
	return forEachRow(ctx, q, statement, args, func(rows *sql.Rows) error {
		var key directory.Key
		var id []byte
		if err := rows.Scan(&id, &key.Tenant, &key.User, &key.Name, timeColumn{&key.Expires}); err != nil {
			return err
		}
		err := key.ID.UnmarshalText(id)
		visit(key)
		return err
	})
}

// ListTenants returns one page of the selected tenants, ordered by id.
func (s *Store) ListTenants(ctx context.Context, query model.TenantQuery) (model.TenantPage, error) {
	page := model.TenantPage{Tenants: []directory.Tenant{}}
	selection := ` FROM tenants WHERE ` + formatContains("id", 1) + ` AND ($2 = '' OR tier = $2)`
	args := []any{toContainsPattern(query.Search), sanitizeText(query.Tier)}
	if err := s.db.QueryRowContext(ctx, `SELECT COUNT(*)`+selection, args...).Scan(&page.Total); err != nil {
		return page, err
	}
	err := forEachTenant(ctx, s.db, `SELECT `+tenantColumns+selection+` ORDER BY id LIMIT $3 OFFSET $4`, append(args, query.Limit, query.Offset),
		func(tenant directory.Tenant) { page.Tenants = append(page.Tenants, tenant) })
	return page, err
}

// ListKeys returns one page of the keys of query.Tenant, or of all tenants, ordered by tenant and id.
func (s *Store) ListKeys(ctx context.Context, query model.KeyQuery) (model.KeyPage, error) {
	page := model.KeyPage{Keys: []directory.Key{}}
	statement := `SELECT ` + keyColumns + ` FROM tenant_keys`
	args := []any{query.Limit + 1, query.Offset}
	if query.Tenant != "" {
		statement += ` WHERE tenant = $3`
		args = append(args, sanitizeText(query.Tenant))
	}
	err := forEachKey(ctx, s.db, statement+` ORDER BY tenant, id LIMIT $1 OFFSET $2`, args, func(key directory.Key) {
		page.More = len(page.Keys) == query.Limit
		if !page.More {
			page.Keys = append(page.Keys, key)
		}
	})
	return page, err
}
