package auth

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// ListTokens returns the unrevoked tokens within the principal's namespaces, oldest first.
func (s *Service) ListTokens(ctx context.Context, principal Principal) ([]model.Token, error) {
	if err := principal.RequireNamespacedRole(model.RoleAdmin); err != nil {
		return nil, err
	}
	credentials, err := s.store.ListTokens(ctx)
	credentials = slices.DeleteFunc(credentials, func(c store.Credential) bool { return !principal.Namespaces.Covers(c.Namespaces) })
	tokens := make([]model.Token, len(credentials))
	for i, credential := range credentials {
		tokens[i] = describeToken(credential)
	}
	return tokens, err
}

func describeToken(c store.Credential) model.Token {
	return model.Token{ID: c.ID, Name: c.Name, Role: c.Role, Namespaces: c.Namespaces, Creator: c.Creator, Created: c.Created, Expires: c.Expires, Expired: !c.IsValid(time.Now())}
}

// CreateToken generates a token. Its name must differ from that of every valid token.
func (s *Service) CreateToken(ctx context.Context, principal Principal, request model.NewToken) (model.IssuedToken, error) {
	if err := principal.RequireNamespacedRole(model.RoleAdmin); err != nil {
		return model.IssuedToken{}, err
	}
	request.Name = strings.TrimSpace(request.Name)
	if err := validateNewToken(request); err != nil {
		return model.IssuedToken{}, err
	}
	namespaces, err := request.Namespaces.NormalizeNew(request.Role)
	if err == nil {
		err = principal.requireNamespaces(namespaces)
	}
	if err != nil {
		return model.IssuedToken{}, err
	}
	secret, token := newCredential(store.KindToken, request.Name, request.Role)
	token.Namespaces = namespaces
	token.Creator = principal.Name
	token.Expires = request.Expires
	err = s.editAccess(ctx, func(tx *store.AccessTx) error {
		existing, err := tx.ListAllTokens()
		if err != nil {
			return err
		}
		if slices.ContainsFunc(existing, func(c store.Credential) bool { return c.Name == request.Name && c.IsValid(time.Now()) }) {
			return fmt.Errorf("token %s: %w", request.Name, model.ErrExists)
		}
		unrevoked := slices.DeleteFunc(existing, func(c store.Credential) bool { return c.Revoked })
		if err := checkAccountLimit(principal, len(unrevoked), "tokens"); err != nil {
			return err
		}
		return addToken(tx, principal, token)
	})
	if err != nil {
		return model.IssuedToken{}, err
	}
	return model.IssuedToken{Token: describeToken(token), Secret: secret}, nil
}

func isUnprintable(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }

func validateNewToken(request model.NewToken) error {
	if request.Name == "" || len(request.Name) > maxNameBytes || strings.ContainsFunc(request.Name, isUnprintable) {
		return rule.FieldErrorf("name", "give the token's purpose, in one line of up to %d bytes", maxNameBytes)
	}
	if !request.Expires.IsZero() && request.Expires.Before(time.Now()) {
		return rule.FieldErrorf("expires", "must be in the future")
	}
	return validateRole(request.Role, model.TokenRoles)
}

func addToken(tx *store.AccessTx, creator Principal, token store.Credential) error {
	token.Creator = creator.Name
	if err := tx.AddCredential(token); err != nil {
		return err
	}
	return tx.RecordAuditEvent(creator.Actor(), model.AuditEvent{Action: "token.create", Target: token.Name, Detail: describeGrant(token.Role, token.Namespaces)})
}

// RevokeToken invalidates a token and the sessions that it opened, and closes their websockets on every server.
func (s *Service) RevokeToken(ctx context.Context, principal Principal, id string) error {
	if err := principal.RequireNamespacedRole(model.RoleAdmin); err != nil {
		return err
	}
	return s.editAccessKeepingAdmin(ctx, func(tx *store.AccessTx) error {
		tokens, err := tx.ListAllTokens()
		if err != nil {
			return err
		}
		index := slices.IndexFunc(tokens, func(c store.Credential) bool { return c.ID == id && !c.Revoked })
		if index < 0 || !principal.Namespaces.Covers(tokens[index].Namespaces) {
			return fmt.Errorf("no token has that id: %w", model.ErrNotFound)
		}
		if err := tx.RevokeToken(id); err != nil {
			return err
		}
		return tx.RecordAuditEvent(principal.Actor(), model.AuditEvent{Action: "token.revoke", Target: tokens[index].Name})
	})
}
