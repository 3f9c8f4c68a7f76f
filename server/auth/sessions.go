package auth

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-limiter/weir/server/internal/dbhealth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	sessionLifetime = 7 * 24 * time.Hour
	// linkSessionLifetime is shorter because such a session has no user or token through which to revoke it.
	linkSessionLifetime = 12 * time.Hour
	// LinkLifetime is how long an unused sign-in link is valid.
	LinkLifetime = 15 * time.Minute
	// maxSessions bounds the rows that one user or token can create. A further session ends the oldest.
	maxSessions = 1000
)

// SignInAttempt is a request to open a console session.
type SignInAttempt struct {
	// Name is the user's name. It is ignored if Secret is a token or a link's code.
	Name string
	// Secret is the user's password, an API token, or the code of a sign-in link.
	Secret string
	// Address is the client's IP address.
	Address string
	// DeviceCookie is the [Session.DeviceCookie] of this browser's last sign-in, if any.
	DeviceCookie string
}

// Session is an open console session.
type Session struct {
	// Secret is the value for the session cookie and for [Service.AuthenticateSession].
	Secret  string
	Expires time.Time
	// DeviceCookie, if set, belongs in a cookie that outlives the session. Its holder is throttled separately
	// from other clients at the same address.
	DeviceCookie string
}

var errWrongSecret = fmt.Errorf("%w: the name and password, or the token, is incorrect", ErrUnauthenticated)

// SignIn opens a session. A valid token or link is never throttled.
func (s *Service) SignIn(ctx context.Context, attempt SignInAttempt) (Session, error) {
	ctx, cancel := context.WithTimeout(ctx, dbhealth.WriteTimeout)
	defer cancel()
	credential, err := s.store.GetCredential(ctx, hashSecret(attempt.Secret))
	switch {
	case err == nil && credential.Kind != store.KindSession && credential.IsValid(time.Now()):
		return s.signInWithCredential(ctx, credential.Hash, attempt.Address)
	case err != nil && !errors.Is(err, model.ErrNotFound):
		return Session{}, err
	}
	return s.signInWithPassword(ctx, attempt)
}

func (s *Service) signInWithPassword(ctx context.Context, attempt SignInAttempt) (Session, error) {
	attempt.Name = normalizeUserName(attempt.Name)
	user, err := s.verifyPassword(ctx, attempt)
	if err != nil {
		return Session{}, err
	}
	var session Session
	err = s.editAccess(ctx, func(tx *store.AccessTx) error {
		current, err := tx.GetUser(user.Name)
		if err != nil && !errors.Is(err, model.ErrNotFound) {
			return err
		}
		if current.PasswordHash != user.PasswordHash { // changed or deleted during verification
			return errWrongSecret
		}
		principal := Principal{Name: user.Name, Role: current.Role, Namespaces: current.Namespaces, Address: attempt.Address}
		session, err = openSession(tx, principal, store.FormatUserParent(user.Name), time.Time{})
		return err
	})
	session.DeviceCookie = s.throttle.issueDeviceCookie(user.Name, attempt.DeviceCookie)
	return session, err
}

func (s *Service) signInWithCredential(ctx context.Context, hash, address string) (session Session, err error) {
	err = s.editAccess(ctx, func(tx *store.AccessTx) error {
		credential, err := tx.GetCredential(hash)
		if errors.Is(err, model.ErrNotFound) || credential.Revoked {
			return errWrongSecret
		}
		if err != nil {
			return err
		}
		principal := Principal{Name: formatActorName(credential), Role: credential.Role, Namespaces: credential.Namespaces, Address: address}
		if err := principal.RequireNamespacedRole(model.RoleViewer); err != nil {
			return err
		}
		maxExpiry := credential.Expires
		if credential.Kind == store.KindLink {
			if err := tx.DeleteCredential(credential.ID); err != nil {
				return err
			}
			maxExpiry = time.Now().Add(linkSessionLifetime)
		}
		session, err = openSession(tx, principal, credential.ID, maxExpiry)
		return err
	})
	return session, err
}

// openSession stores a session that expires after sessionLifetime, or at maxExpiry if that is set and earlier.
func openSession(tx *store.AccessTx, principal Principal, parent string, maxExpiry time.Time) (Session, error) {
	secret, credential := newCredential(store.KindSession, principal.Name, principal.Role)
	credential.Namespaces = principal.Namespaces
	credential.Parent = parent
	credential.Creator = principal.Name
	credential.Expires = credential.Created.Add(sessionLifetime)
	if !maxExpiry.IsZero() && maxExpiry.Before(credential.Expires) {
		credential.Expires = maxExpiry
	}
	if err := tx.TrimSessions(parent, maxSessions-1); err != nil {
		return Session{}, err
	}
	if err := tx.AddCredential(credential); err != nil {
		return Session{}, err
	}
	err := tx.RecordAuditEvent(principal.Actor(), model.AuditEvent{Action: "session.open", Target: principal.Name})
	return Session{Secret: secret, Expires: credential.Expires}, err
}

// SignOut ends the principal's session.
func (s *Service) SignOut(ctx context.Context, principal Principal) error {
	if principal.credential == nil || principal.credential.Kind != store.KindSession {
		return ErrUnauthenticated
	}
	return s.editAccess(ctx, func(tx *store.AccessTx) error {
		if err := tx.DeleteCredential(principal.credential.ID); err != nil {
			return err
		}
		return tx.RecordAuditEvent(principal.Actor(), model.AuditEvent{Action: "session.close", Target: principal.Name})
	})
}

// CreateSignInLink returns the path of a link that opens one admin session within [LinkLifetime].
// The code is in the URL's fragment, so it appears in no access log.
func (s *Service) CreateSignInLink(ctx context.Context, principal Principal) (string, error) {
	if err := principal.RequireRole(model.RoleAdmin); err != nil {
		return "", err
	}
	code, link := newCredential(store.KindLink, "sign-in link", model.RoleAdmin)
	link.Creator = principal.Name
	link.Expires = link.Created.Add(LinkLifetime)
	err := s.editAccess(ctx, func(tx *store.AccessTx) error {
		if err := tx.AddCredential(link); err != nil {
			return err
		}
		return tx.RecordAuditEvent(principal.Actor(), model.AuditEvent{Action: "link.create", Target: link.Name})
	})
	return "/console/sign-in#token=" + code, err
}
