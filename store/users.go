package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/server/model"
)

// User is a user with the bcrypt hash of their password.
type User struct {
	model.User
	PasswordHash string
}

// ListUsers returns every user, sorted by name.
func (s *Store) ListUsers(ctx context.Context) ([]User, error) {
	return queryUsers(ctx, s.db, `ORDER BY name`)
}

// GetUser returns the user with the given name.
func (s *Store) GetUser(ctx context.Context, name string) (User, error) {
	return getUser(ctx, s.db, name)
}

func getUser(ctx context.Context, q querier, name string) (User, error) {
	users, err := queryUsers(ctx, q, `WHERE name = $1`, sanitizeText(name))
	return requireRow(users, err, "user "+name)
}

func queryUsers(ctx context.Context, q querier, clause string, args ...any) ([]User, error) {
	users := []User{}
	err := forEachRow(ctx, q, `SELECT name, role, namespaces, created, version, password_hash FROM users `+clause, args, func(rows *sql.Rows) error {
		var user User
		err := rows.Scan(&user.Name, &user.Role, namespacesColumn{&user.Namespaces}, timeColumn{&user.Created}, &user.Version, &user.PasswordHash)
		users = append(users, user)
		return err
	})
	return users, err
}

// CreateUser adds a user. It returns [model.ErrExists] if the name is in use.
func (a *AccessTx) CreateUser(user User) error {
	_, err := a.GetUser(user.Name)
	if err == nil {
		return fmt.Errorf("user %s: %w", user.Name, model.ErrExists)
	}
	if !errors.Is(err, model.ErrNotFound) {
		return err
	}
	row := []any{user.Name, string(user.Role), user.PasswordHash, user.Created.UnixMicro(), user.Version, encodeNamespaces(user.Namespaces)}
	return insertRows(a.ctx, a.tx, "users (name, role, password_hash, created, version, namespaces)", [][]any{row})
}

// GetUser returns the user with the given name.
func (a *AccessTx) GetUser(name string) (User, error) { return getUser(a.ctx, a.tx, name) }

// ListUsers returns every user.
func (a *AccessTx) ListUsers() ([]User, error) { return queryUsers(a.ctx, a.tx, "") }

// UpdateUser stores a user's role, namespaces, password hash and version. The user's sessions get the first two.
func (a *AccessTx) UpdateUser(user User) error {
	const statement = `UPDATE users SET role = $1, password_hash = $2, version = $3, namespaces = $4 WHERE name = $5`
	namespaces := encodeNamespaces(user.Namespaces)
	if err := a.exec(statement, string(user.Role), user.PasswordHash, user.Version, namespaces, user.Name); err != nil {
		return err
	}
	return a.execRevocation(`UPDATE credentials SET role = $1, namespaces = $2 WHERE parent = $3`, string(user.Role), namespaces, FormatUserParent(user.Name))
}

// DeleteUser deletes a user and their sessions.
func (a *AccessTx) DeleteUser(name string) error {
	if err := a.exec(`DELETE FROM users WHERE name = $1`, name); err != nil {
		return err
	}
	return a.DeleteSessions(FormatUserParent(name), "")
}
