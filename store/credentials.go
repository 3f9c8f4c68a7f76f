package store

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/weir-limiter/weir/server/model"
)

// CredentialKind says how a credential is presented.
type CredentialKind string

// The kinds of credential.
const (
	KindToken   CredentialKind = "token"   // a bearer token
	KindSession CredentialKind = "session" // a console cookie
	KindLink    CredentialKind = "link"    // a single-use code that opens a session
)

// Credential is the hash of a secret with its permissions. The secret itself is never stored.
type Credential struct {
	ID         string
	Hash       string
	Kind       CredentialKind
	Name       string
	Role       model.Role
	Namespaces model.Namespaces
	Creator    string
	Created    time.Time
	// Expires is zero if the credential does not expire.
	Expires time.Time
	// Parent is the owner whose removal ends the credential: a [FormatUserParent] value, a token's ID, or the name
	// of the environment variable that supplied it.
	Parent string
	// Revoked tokens stay stored, so that an environment variable that still holds one cannot reinstall it.
	Revoked bool
}

// FormatUserParent returns the Parent of a user's sessions.
func FormatUserParent(userName string) string { return "user:" + userName }

// IsValid reports whether c is neither revoked nor expired at now.
func (c Credential) IsValid(now time.Time) bool {
	return !c.Revoked && (c.Expires.IsZero() || now.Before(c.Expires))
}

// HasSameGrant reports whether c and other have the same role and namespaces.
func (c Credential) HasSameGrant(other Credential) bool {
	return c.Role == other.Role && slices.Equal(c.Namespaces, other.Namespaces)
}

// GetCredential returns the credential with the given hash, valid or not.
func (s *Store) GetCredential(ctx context.Context, hash string) (Credential, error) {
	return getCredential(ctx, s.db, hash)
}

// GetCredentials returns the credentials with the given hashes, valid or not, by hash.
func (s *Store) GetCredentials(ctx context.Context, hashes []string) (map[string]Credential, error) {
	byHash := make(map[string]Credential, len(hashes))
	for chunk := range slices.Chunk(hashes, maxInListLength) {
		credentials, err := queryCredentials(ctx, s.db, `hash IN (`+formatPlaceholders(1, len(chunk))+`)`, toArguments(chunk)...)
		if err != nil {
			return nil, err
		}
		for _, credential := range credentials {
			byHash[credential.Hash] = credential
		}
	}
	return byHash, nil
}

// ListTokens returns the tokens that have not been revoked, oldest first.
func (s *Store) ListTokens(ctx context.Context) ([]Credential, error) {
	return queryCredentials(ctx, s.db, `kind = $1 AND revoked = 0 ORDER BY created, name`, string(KindToken))
}

func getCredential(ctx context.Context, q querier, hash string) (Credential, error) {
	credentials, err := queryCredentials(ctx, q, `hash = $1`, hash)
	return requireRow(credentials, err, "credential")
}

func queryCredentials(ctx context.Context, q querier, condition string, args ...any) ([]Credential, error) {
	statement := `SELECT id, hash, kind, name, role, namespaces, parent, creator, created, expires, revoked <> 0 FROM credentials WHERE ` + condition
	credentials := []Credential{}
	err := forEachRow(ctx, q, statement, args, func(rows *sql.Rows) error {
		var c Credential
		err := rows.Scan(&c.ID, &c.Hash, &c.Kind, &c.Name, &c.Role, namespacesColumn{&c.Namespaces}, &c.Parent, &c.Creator, timeColumn{&c.Created}, timeColumn{&c.Expires}, &c.Revoked)
		credentials = append(credentials, c)
		return err
	})
	return credentials, err
}

// AccessTx is a transaction on users and credentials. Such transactions are serialized across all servers.
type AccessTx struct {
	ctx context.Context
	tx  *sql.Tx
	// mayHaveRevoked is set once a statement may have removed a permission.
	mayHaveRevoked bool
}

// EditAccess runs work in a transaction, and commits if it returns nil.
func (s *Store) EditAccess(ctx context.Context, work func(*AccessTx) error) error {
	return s.writeSerialized(ctx, func(tx *sql.Tx) error {
		access := &AccessTx{ctx: ctx, tx: tx}
		if err := work(access); err != nil || !access.mayHaveRevoked {
			return err
		}
		return s.Notify(ctx, tx, ChangeTopic)
	})
}

func (a *AccessTx) exec(statement string, args ...any) error {
	_, err := a.tx.ExecContext(a.ctx, statement, args...)
	return err
}

// execRevocation runs a statement that may remove permissions, so the commit notifies every server.
func (a *AccessTx) execRevocation(statement string, args ...any) error {
	a.mayHaveRevoked = true
	return a.exec(statement, args...)
}

// RecordAuditEvent records event as part of the transaction.
func (a *AccessTx) RecordAuditEvent(actor Actor, event model.AuditEvent) error {
	return insertAuditEntry(a.ctx, a.tx, actor, event)
}

// ListAllTokens returns every token, including revoked ones.
func (a *AccessTx) ListAllTokens() ([]Credential, error) {
	return queryCredentials(a.ctx, a.tx, `kind = $1`, string(KindToken))
}

// GetCredential returns the credential with the given hash, valid or not.
func (a *AccessTx) GetCredential(hash string) (Credential, error) {
	return getCredential(a.ctx, a.tx, hash)
}

// AddCredential stores c, and deletes the sessions and links that expired before c.Created.
func (a *AccessTx) AddCredential(c Credential) error {
	if err := a.exec(`DELETE FROM credentials WHERE kind <> $1 AND expires < $2`, string(KindToken), c.Created.UnixMicro()); err != nil {
		return err
	}
	row := []any{c.ID, c.Hash, string(c.Kind), c.Name, string(c.Role), c.Parent, c.Creator, c.Created.UnixMicro(), encodeEndTime(c.Expires), 0, encodeNamespaces(c.Namespaces)}
	return insertRows(a.ctx, a.tx, "credentials (id, hash, kind, name, role, parent, creator, created, expires, revoked, namespaces)", [][]any{row})
}

// RevokeToken marks a token as revoked, and deletes the sessions that it opened.
func (a *AccessTx) RevokeToken(id string) error {
	if err := a.exec(`UPDATE credentials SET revoked = $1 WHERE id = $2`, time.Now().UnixMicro(), id); err != nil {
		return err
	}
	return a.DeleteSessions(id, "")
}

// DeleteCredential deletes a credential and the sessions that it opened.
func (a *AccessTx) DeleteCredential(id string) error {
	return a.execRevocation(`DELETE FROM credentials WHERE id = $1 OR parent = $1`, id)
}

// DeleteSessions deletes the sessions of parent, except the one with exceptID.
func (a *AccessTx) DeleteSessions(parent, exceptID string) error {
	return a.execRevocation(`DELETE FROM credentials WHERE parent = $1 AND id <> $2`, parent, exceptID)
}

// TrimSessions deletes all but the newest keepCount sessions of parent.
func (a *AccessTx) TrimSessions(parent string, keepCount int) error {
	return a.execRevocation(`DELETE FROM credentials WHERE parent = $1
		AND id NOT IN (SELECT id FROM credentials WHERE parent = $1 ORDER BY created DESC LIMIT $2)`, parent, keepCount)
}
