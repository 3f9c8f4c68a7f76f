package auth

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// minStrongTokenLength is 64 bits in hexadecimal. A shorter configured token causes a warning.
const minStrongTokenLength = 16

// BootstrapTokens are the secrets of the initial admin and worker tokens.
type BootstrapTokens struct{ Admin, Worker string }

var startupPrincipal = Principal{Name: "start-up"}

// Bootstrap installs the configured tokens, each replacing the previously configured one. On a database without
// tokens it generates those that are not configured, and returns their secrets, which cannot be read again.
func (s *Service) Bootstrap(ctx context.Context, configured BootstrapTokens) (generated BootstrapTokens, err error) {
	err = s.editAccess(ctx, func(tx *store.AccessTx) error {
		existing, err := tx.ListAllTokens()
		if err != nil {
			return err
		}
		generated.Admin, err = s.bootstrapToken(tx, existing, model.RoleAdmin, strings.TrimSpace(configured.Admin))
		if err != nil {
			return err
		}
		generated.Worker, err = s.bootstrapToken(tx, existing, model.RoleWorker, strings.TrimSpace(configured.Worker))
		return err
	})
	if err == nil {
		s.preloadTokens(ctx)
	}
	return generated, err
}

// preloadTokens lets workers that this server has never seen connect to it during a database outage.
func (s *Service) preloadTokens(ctx context.Context) {
	tokens, _ := s.store.ListTokens(ctx) // on error, each token is cached at its first use
	for _, token := range tokens {
		s.credentials.add(token, false)
	}
}

func (s *Service) bootstrapToken(tx *store.AccessTx, existing []store.Credential, role model.Role, configured string) (generated string, _ error) {
	generated, token := newCredential(store.KindToken, string(role), role)
	switch {
	case configured != "":
		variable := "WEIR_" + strings.ToUpper(string(role)) + "_TOKEN"
		token.Name = variable
		token.Parent = variable
		token.Hash = hashSecret(configured)
		if len(configured) < minStrongTokenLength {
			s.logger.Warn("the token is short enough to be guessed: use the output of `openssl rand -hex 24`", "setting", variable)
		}
		return "", s.installConfiguredToken(tx, existing, token)
	case len(existing) == 0:
		return generated, addToken(tx, startupPrincipal, token)
	}
	return "", nil
}

func (s *Service) installConfiguredToken(tx *store.AccessTx, existing []store.Credential, token store.Credential) error {
	for _, previous := range existing {
		if previous.Parent != token.Parent || previous.Hash == token.Hash || previous.Revoked {
			continue
		}
		if err := tx.DeleteCredential(previous.ID); err != nil {
			return err
		}
		event := model.AuditEvent{Action: "token.revoke", Target: previous.Name, Detail: "the setting changed"}
		if err := tx.RecordAuditEvent(startupPrincipal.Actor(), event); err != nil {
			return err
		}
	}
	stored, err := tx.GetCredential(token.Hash)
	switch {
	case errors.Is(err, model.ErrNotFound):
		return addToken(tx, startupPrincipal, token)
	case err != nil:
		return err
	case stored.Role != token.Role:
		return fmt.Errorf("%s has the same value as the %s token %q: use a different value", token.Parent, stored.Role, stored.Name)
	case stored.Revoked:
		s.logger.Warn("the configured token was revoked and remains invalid: configure a new value", "setting", token.Parent)
	}
	return nil
}
