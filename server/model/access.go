package model

import "time"

// Role is a set of permissions.
type Role string

// The roles. Viewer, editor and admin each include the permissions of the previous one.
const (
	RoleViewer Role = "viewer" // reads rules, history, traffic and usage
	RoleEditor Role = "editor" // also changes rules and resets counters
	RoleAdmin  Role = "admin"  // also manages users, tokens and alerts, and reads the audit log
	RoleWorker Role = "worker" // only connects as a worker
	// RoleProvisioner only manages tenants and keys, and reads quotas and usage. Editors and admins can too.
	RoleProvisioner Role = "provisioner"
	// RoleTenantReader is a requirement that either role meets. No credential has it.
	RoleTenantReader Role = "viewer or provisioner"
)

// UserRoles are the roles that a user can have, in ascending order. TokenRoles are those that a token can have.
var (
	UserRoles  = []Role{RoleViewer, RoleEditor, RoleAdmin}
	TokenRoles = []Role{RoleViewer, RoleEditor, RoleAdmin, RoleWorker, RoleProvisioner}
)

// MinPasswordLength is the minimum number of characters in a password.
const MinPasswordLength = 10

// User is an account that signs in with a password.
type User struct {
	Name       string     `json:"name"`
	Role       Role       `json:"role" enum:"viewer,editor,admin"`
	Namespaces Namespaces `json:"namespaces,omitempty" doc:"The role holds only in these. By default it holds everywhere."`
	Created    time.Time  `json:"created"`
	Version    int64      `json:"version" doc:"Increases with each change to the user. Send it as If-Match."`
}

// NewUser describes a user to create.
type NewUser struct {
	Name       string     `json:"name" doc:"Letters, digits and . _ @ + -. Case is ignored."`
	Role       Role       `json:"role" enum:"viewer,editor,admin"`
	Namespaces Namespaces `json:"namespaces,omitempty" doc:"The role holds only in these. By default it holds everywhere."`
	Password   string     `json:"password" minLength:"10" doc:"At most 72 bytes."`
}

// UserChange is a partial update of a user: empty fields keep their values. A new password ends the user's
// other sessions.
type UserChange struct {
	Role     Role   `json:"role,omitempty" enum:"viewer,editor,admin"`
	Password string `json:"password,omitempty" minLength:"10" doc:"At most 72 bytes."`
	// Namespaces, unless nil, replaces the list.
	Namespaces Namespaces `json:"namespaces,omitzero" doc:"Replaces the list. With [], the role holds everywhere."`
	// IfVersion, unless 0, makes the update fail with [ErrStale] if it differs from [User.Version].
	IfVersion int64 `json:"-"`
}

// UserList is every user, sorted by name.
type UserList struct {
	Users []User `json:"users" nullable:"false"`
}

// Token describes an API token, without its secret.
type Token struct {
	ID         string     `json:"id"`
	Name       string     `json:"name"`
	Role       Role       `json:"role" enum:"viewer,editor,admin,worker,provisioner"`
	Namespaces Namespaces `json:"namespaces,omitempty" doc:"The role holds only in these. By default it holds everywhere."`
	Creator    string     `json:"creator"`
	Created    time.Time  `json:"created"`
	Expires    time.Time  `json:"expires,omitzero"`
	Expired    bool       `json:"expired,omitempty"`
}

// NewToken describes a token to create.
type NewToken struct {
	Name       string     `json:"name" doc:"The token's purpose. The audit log shows it as token:NAME."`
	Role       Role       `json:"role" enum:"viewer,editor,admin,worker,provisioner"`
	Namespaces Namespaces `json:"namespaces,omitempty" doc:"The role holds only in these. By default it holds everywhere."`
	Expires    time.Time  `json:"expires,omitzero" doc:"By default the token does not expire."`
}

// IssuedToken is a new token with its secret, which cannot be read again.
type IssuedToken struct {
	Token
	Secret string `json:"token"`
}

// TokenList is every token that has not been revoked.
type TokenList struct {
	Tokens []Token `json:"tokens" nullable:"false"`
}
