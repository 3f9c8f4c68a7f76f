package auth

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"golang.org/x/crypto/bcrypt"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// maxPasswordBytes is bcrypt's input limit.
const maxPasswordBytes = 72

// getDummyHash returns the hash that is compared for an unknown user, so that timing does not reveal who exists.
var getDummyHash = sync.OnceValue(func() string {
	hash, _ := bcrypt.GenerateFromPassword([]byte("dummy"), bcrypt.DefaultCost)
	return string(hash)
})

func hashPassword(password string) (string, error) {
	if utf8.RuneCountInString(password) < model.MinPasswordLength || len(password) > maxPasswordBytes {
		return "", rule.FieldErrorf("password", "use at least %d characters, and at most %d bytes", model.MinPasswordLength, maxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

// verifyPassword returns the user, errWrongSecret, or a [ThrottledError].
func (s *Service) verifyPassword(ctx context.Context, attempt SignInAttempt) (store.User, error) {
	refund, err := s.throttle.chargeAttempt(ctx, attempt)
	if err != nil {
		return store.User{}, err
	}
	user, err := s.store.GetUser(ctx, attempt.Name)
	exists := err == nil
	if errors.Is(err, model.ErrNotFound) {
		// The name field may contain a password by mistake, so it is not recorded.
		user = store.User{Name: "(no such user)", PasswordHash: getDummyHash()}
	} else if err != nil {
		refund()
		return user, err
	}
	if err := s.throttle.hashSlots.Acquire(ctx, 1); err != nil {
		return user, err
	}
	err = bcrypt.CompareHashAndPassword([]byte(user.PasswordHash), []byte(attempt.Secret))
	s.throttle.hashSlots.Release(1)
	if exists && err == nil && len(attempt.Secret) <= maxPasswordBytes {
		refund()
		return user, nil
	}
	if s.throttle.allowFailureAudit(ctx) {
		actor := store.Actor{Name: "(nobody)", Address: attempt.Address}
		s.health.RecordAuditEvent(ctx, actor, model.AuditEvent{Action: "session.refuse", Target: user.Name})
	}
	return user, errWrongSecret
}

// ChangePassword sets the principal's own password, after verifying the current one.
func (s *Service) ChangePassword(ctx context.Context, principal Principal, currentPassword, newPassword string) error {
	if !principal.IsUser() {
		return fmt.Errorf("%w: %s has no password", ErrForbidden, principal.Name)
	}
	// The session acts as a device cookie, so that other clients' failures cannot throttle the change.
	_, err := s.verifyPassword(ctx, SignInAttempt{
		Name:         principal.Name,
		Secret:       currentPassword,
		Address:      principal.Address,
		DeviceCookie: s.throttle.signDeviceCookie(principal.Name, principal.credential.ID),
	})
	if errors.Is(err, errWrongSecret) {
		return rule.FieldErrorf("current", "that is not your current password")
	}
	if err != nil {
		return err
	}
	_, err = s.updateUser(ctx, principal, principal.Name, model.UserChange{Password: newPassword})
	return err
}
