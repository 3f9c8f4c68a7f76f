package auth

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// The maximum websockets per credential and server. A limit per credential keeps one viewer from exhausting the
// server; the workers of a fleet share one token, so theirs is higher.
const (
	maxConnections       = 100
	maxWorkerConnections = 10_000
)

// Principal is an authenticated caller. The zero value has no permissions.
type Principal struct {
	// Name is a user's name, or "token:" followed by a token's name.
	Name       string           `json:"name"`
	Role       model.Role       `json:"role" enum:"viewer,editor,admin,worker,provisioner"`
	Namespaces model.Namespaces `json:"namespaces,omitempty" doc:"The role holds only in these. If absent, it holds everywhere."`
	// Address is the client's IP address, for the audit log.
	Address string `json:"-"`

	credential        *cachedCredential
	selectedNamespace string
}

// Operator is the principal of commands that access the database directly.
var Operator = Principal{Name: "command line", Role: model.RoleAdmin}

// HasRole reports whether p has the permissions of role in its namespaces. An admin may also connect as a worker.
func (p Principal) HasRole(role model.Role) bool {
	if role == model.RoleProvisioner {
		return p.Role == model.RoleProvisioner || p.HasRole(model.RoleEditor)
	}
	if role == model.RoleTenantReader {
		return p.Role == model.RoleProvisioner || p.HasRole(model.RoleViewer)
	}
	if role == model.RoleWorker {
		return p.Role == model.RoleWorker || p.Role == model.RoleAdmin
	}
	return slices.Index(model.UserRoles, p.Role) >= max(slices.Index(model.UserRoles, role), 0)
}

// RequireRole returns [ErrUnauthenticated] or [ErrForbidden] unless p has the permissions of role everywhere.
func (p Principal) RequireRole(role model.Role) error {
	if err := p.RequireNamespacedRole(role); err != nil {
		return err
	}
	return p.RequireGlobal()
}

// RequireNamespacedRole is [Principal.RequireRole] for an operation that restricts itself to p.Namespaces.
func (p Principal) RequireNamespacedRole(role model.Role) error {
	switch {
	case p.Role == "":
		return ErrUnauthenticated
	case !p.HasRole(role):
		return fmt.Errorf("%w: this requires the %s role, and %s has the %s role", ErrForbidden, role, p.Name, p.Role)
	}
	return nil
}

// IsUser reports whether p signed in with a password.
func (p Principal) IsUser() bool {
	return p.credential != nil && p.credential.Parent == store.FormatUserParent(p.Name)
}

// Actor returns p as the audit log records it.
func (p Principal) Actor() store.Actor { return store.Actor{Name: p.Name, Address: p.Address} }

// TrackConnection returns the context for one of p's websockets. It is canceled when p's credential is revoked,
// expires or changes its role, on any server, and when the service stops. If p is at its connection limit, the
// context is already canceled, with [model.ErrBusy] as its cause.
func (p Principal) TrackConnection(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.credential == nil {
		return context.WithCancel(ctx)
	}
	limit := int64(maxConnections)
	if p.HasRole(model.RoleWorker) {
		limit = maxWorkerConnections
	}
	ctx, cancel := context.WithCancelCause(ctx)
	if p.credential.connectionCount.Add(1) > limit {
		cancel(fmt.Errorf("%w: %s has %d websockets open on this server", model.ErrBusy, p.Name, limit))
	}
	stop := context.AfterFunc(p.credential.ctx, func() { cancel(nil) })
	return ctx, sync.OnceFunc(func() {
		stop()
		cancel(nil)
		p.credential.connectionCount.Add(-1)
	})
}

func (p Principal) credentialID() string {
	if p.credential == nil {
		return ""
	}
	return p.credential.ID
}
