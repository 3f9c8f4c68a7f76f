package auth

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	maxNameBytes = 128
	// maxAccounts bounds the users, and separately the unrevoked tokens, because their lists are not paged.
	maxAccounts = 10_000
)

var userNamePattern = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._@+-]*$`)

// ListUsers returns every user, sorted by name.
func (s *Service) ListUsers(ctx context.Context, principal Principal) ([]model.User, error) {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return nil, err
	}
	stored, err := s.store.ListUsers(ctx)
	users := make([]model.User, len(stored))
	for i, user := range stored {
		users[i] = user.User
	}
	return users, err
}

// CreateUser adds a user.
func (s *Service) CreateUser(ctx context.Context, principal Principal, request model.NewUser) (model.User, error) {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return model.User{}, err
	}
	user := model.User{Name: normalizeUserName(request.Name), Role: request.Role, Created: time.Now().UTC().Truncate(time.Second), Version: 1}
	if len(user.Name) > maxNameBytes || !userNamePattern.MatchString(user.Name) {
		return user, rule.FieldErrorf("name", "use up to %d letters, digits and . _ @ + -, starting with a letter or digit", maxNameBytes)
	}
	if err := validateRole(user.Role, model.UserRoles); err != nil {
		return user, err
	}
	passwordHash, err := hashPassword(request.Password)
	if err == nil {
		user.Namespaces, err = request.Namespaces.NormalizeNew(user.Role)
	}
	if err != nil {
		return user, err
	}
	return user, s.editAccess(ctx, func(tx *store.AccessTx) error {
		existing, err := tx.ListUsers()
		if err != nil {
			return err
		}
		if err := checkAccountLimit(principal, len(existing), "users"); err != nil {
			return err
		}
		if err := tx.CreateUser(store.User{User: user, PasswordHash: passwordHash}); err != nil {
			return err
		}
		return tx.RecordAuditEvent(principal.Actor(), model.AuditEvent{Action: "user.create", Target: user.Name, Detail: describeGrant(user.Role, user.Namespaces)})
	})
}

// UpdateUser sets a user's role, namespaces or password.
func (s *Service) UpdateUser(ctx context.Context, principal Principal, name string, change model.UserChange) (model.User, error) {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return model.User{}, err
	}
	return s.updateUser(ctx, principal, name, change)
}

func (s *Service) updateUser(ctx context.Context, principal Principal, name string, change model.UserChange) (_ model.User, err error) {
	var passwordHash string
	var auditDetails []string
	if change.Role != "" {
		if err := validateRole(change.Role, model.UserRoles); err != nil {
			return model.User{}, err
		}
		auditDetails = append(auditDetails, "role "+string(change.Role))
	}
	namespaces, err := change.Namespaces.Normalize(model.RoleViewer) // every user role accepts namespaces
	if err != nil {
		return model.User{}, err
	}
	if change.Password != "" || change.Role == "" && change.Namespaces == nil {
		passwordHash, err = hashPassword(change.Password)
		if err != nil {
			return model.User{}, err
		}
		auditDetails = append(auditDetails, "new password")
	}
	var user store.User
	err = s.editAccessKeepingAdmin(ctx, func(tx *store.AccessTx) error {
		user, err = tx.GetUser(normalizeUserName(name))
		if err != nil {
			return err
		}
		if change.IfVersion != 0 && change.IfVersion != user.Version {
			return fmt.Errorf("%w: user %s has changed since it was read, and now has the %s role", model.ErrStale, user.Name, user.Role)
		}
		user.Role = cmp.Or(change.Role, user.Role)
		user.PasswordHash = cmp.Or(passwordHash, user.PasswordHash)
		if change.Namespaces != nil && !slices.Equal(namespaces, user.Namespaces) {
			user.Namespaces = namespaces
			auditDetails = append(auditDetails, "namespaces "+cmp.Or(namespaces.String(), "unrestricted"))
		}
		user.Version++
		if err := tx.UpdateUser(user); err != nil {
			return err
		}
		if passwordHash != "" {
			if err := tx.DeleteSessions(store.FormatUserParent(user.Name), principal.credentialID()); err != nil {
				return err
			}
		}
		event := model.AuditEvent{Action: "user.update", Target: user.Name, Detail: strings.Join(auditDetails, ", ")}
		return tx.RecordAuditEvent(principal.Actor(), event)
	})
	return user.User, err
}

// DeleteUser deletes a user and their sessions. Tokens that the user created remain valid.
func (s *Service) DeleteUser(ctx context.Context, principal Principal, name string) error {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return err
	}
	return s.editAccessKeepingAdmin(ctx, func(tx *store.AccessTx) error {
		user, err := tx.GetUser(normalizeUserName(name))
		if err != nil {
			return err
		}
		if err := tx.DeleteUser(user.Name); err != nil {
			return err
		}
		return tx.RecordAuditEvent(principal.Actor(), model.AuditEvent{Action: "user.delete", Target: user.Name})
	})
}

// editAccessKeepingAdmin is editAccess that fails with [ErrLastAdmin] if work removes the last admin.
func (s *Service) editAccessKeepingAdmin(ctx context.Context, work func(*store.AccessTx) error) error {
	return s.editAccess(ctx, func(tx *store.AccessTx) error {
		adminBefore, err := hasAdmin(tx)
		if err != nil {
			return err
		}
		if err := work(tx); err != nil {
			return err
		}
		adminAfter, err := hasAdmin(tx)
		if err == nil && adminBefore && !adminAfter {
			return ErrLastAdmin
		}
		return err
	})
}

// hasAdmin ignores namespaced admins, who cannot manage users.
func hasAdmin(tx *store.AccessTx) (bool, error) {
	users, err := tx.ListUsers()
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(users, func(u store.User) bool { return u.Role == model.RoleAdmin && len(u.Namespaces) == 0 }) {
		return true, nil
	}
	tokens, err := tx.ListAllTokens()
	return slices.ContainsFunc(tokens, func(c store.Credential) bool {
		return c.Role == model.RoleAdmin && len(c.Namespaces) == 0 && c.IsValid(time.Now())
	}), err
}

// checkAccountLimit exempts the [Operator], who must always be able to recover access.
func checkAccountLimit(principal Principal, count int, pluralNoun string) error {
	if count >= maxAccounts && principal.credential != nil {
		return rule.FieldErrorf("name", "there are %d %s, and the maximum is %d: delete some", count, pluralNoun, maxAccounts)
	}
	return nil
}

func normalizeUserName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func validateRole(role model.Role, allowed []model.Role) error {
	if !slices.Contains(allowed, role) {
		return rule.FieldErrorf("role", "%q is not one of %v", role, allowed)
	}
	return nil
}
