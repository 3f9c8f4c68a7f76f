package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

const (
	// oidcSessionLifetime is one working day. Groups are read only at sign-in, so it bounds how long a person keeps
	// a role after leaving its group.
	oidcSessionLifetime = 12 * time.Hour
	// providerTimeout bounds the requests to the provider in one step of a sign-in, for which a person is waiting.
	providerTimeout = 10 * time.Second
	groupsScope     = "groups"
)

// ErrProvider reports that the OpenID provider is unreachable, or that its response is invalid.
var ErrProvider = errors.New("single sign-on failed; the server's log has the cause. Tokens and passwords still work")

// OIDCConfig configures single sign-on with an OpenID Connect provider.
type OIDCConfig struct {
	Issuer, ClientID, ClientSecret string
	Roles                          []GroupRole
}

// OIDCAttempt is one sign-in in progress. The browser that started it keeps it, in a cookie.
type OIDCAttempt struct {
	State, Nonce, CodeVerifier string
	// RedirectURL is where the provider sends the browser with the authorization code.
	RedirectURL string
}

// oidcClient discovers its provider on first use, so that a server starts while the provider is down.
type oidcClient struct {
	OIDCConfig
	provider atomic.Pointer[oidc.Provider]
}

// personClaims are the claims of an ID token or of the userinfo endpoint.
type personClaims struct {
	Email string `json:"email"`
	// EmailVerified is a boolean or, from Amazon Cognito, a string.
	EmailVerified     any      `json:"email_verified"`
	PreferredUsername string   `json:"preferred_username"`
	Name              string   `json:"name"`
	Groups            []string `json:"groups"`
}

// selectName returns the person's name for the history and the audit log, or "" if the claims have none.
func (c personClaims) selectName() string {
	if c.Email != "" && fmt.Sprint(c.EmailVerified) != "false" {
		return c.Email
	}
	return cmp.Or(c.PreferredUsername, c.Name)
}

// EnableOIDC turns on single sign-on. Call it before the service is used. It does no I/O.
func (s *Service) EnableOIDC(config OIDCConfig) { s.oidc = &oidcClient{OIDCConfig: config} }

// HasOIDC reports whether single sign-on is enabled, which the other OIDC methods require.
func (s *Service) HasOIDC() bool { return s.oidc != nil }

// StartOIDCSignIn starts the authorization code flow with PKCE, and returns the provider's page for the browser.
func (s *Service) StartOIDCSignIn(ctx context.Context, redirectURL string) (authorizationURL string, _ OIDCAttempt, _ error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	_, config, err := s.oidc.discoverProvider(ctx, redirectURL)
	if err != nil {
		return "", OIDCAttempt{}, s.reportProviderError(err)
	}
	attempt := OIDCAttempt{State: rand.Text(), Nonce: rand.Text(), CodeVerifier: oauth2.GenerateVerifier(), RedirectURL: redirectURL}
	return config.AuthCodeURL(attempt.State, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.CodeVerifier)), attempt, nil
}

// FinishOIDCSignIn redeems the authorization code of attempt, and opens a session with the role of the person's
// groups. address is the client's IP address.
func (s *Service) FinishOIDCSignIn(ctx context.Context, attempt OIDCAttempt, code, address string) (session Session, _ error) {
	subject, claims, err := s.oidc.redeemCode(ctx, attempt, code)
	if err != nil {
		return Session{}, s.reportProviderError(err)
	}
	principal := Principal{Name: sanitizeName(cmp.Or(claims.selectName(), subject)), Address: address}
	principal.Role, principal.Namespaces = resolveGroups(s.oidc.Roles, claims.Groups)
	if principal.Role == "" {
		s.health.RecordAuditEvent(ctx, principal.Actor(), model.AuditEvent{Action: "session.refuse", Target: principal.Name, Detail: "no group has a role"})
		return Session{}, fmt.Errorf("%w: %s is in no group that has a role in Weir: ask an admin for access", ErrForbidden, principal.Name)
	}
	err = s.editAccess(ctx, func(tx *store.AccessTx) (err error) {
		session, err = openSession(tx, principal, "oidc:"+hashSecret(subject), time.Now().Add(oidcSessionLifetime))
		return err
	})
	return session, err
}

// reportProviderError logs cause, which may quote the provider's response, and returns an error that is safe to show.
func (s *Service) reportProviderError(cause error) error {
	s.logger.Warn("single sign-on failed", "issuer", s.oidc.Issuer, "error", cause)
	return ErrProvider
}

// sanitizeName bounds a name that its owner may have chosen, and keeps it from looking like a token's.
func sanitizeName(name string) string {
	return fmt.Sprintf("%.*s", maxNameBytes, strings.Map(func(r rune) rune {
		if r == ':' || isUnprintable(r) {
			return '_'
		}
		return r
	}, name))
}

func (c *oidcClient) discoverProvider(ctx context.Context, redirectURL string) (_ *oidc.Provider, _ *oauth2.Config, err error) {
	provider := c.provider.Load()
	if provider == nil {
		if provider, err = oidc.NewProvider(ctx, c.Issuer); err != nil {
			return nil, nil, err
		}
		c.provider.Store(provider)
	}
	var metadata struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err := provider.Claims(&metadata); err != nil {
		return nil, nil, err
	}
	scopes := []string{oidc.ScopeOpenID, "profile", "email"}
	if slices.Contains(metadata.Scopes, groupsScope) { // the scope is not standard, and a provider may reject an unknown one
		scopes = append(scopes, groupsScope)
	}
	return provider, &oauth2.Config{ClientID: c.ClientID, ClientSecret: c.ClientSecret, Endpoint: provider.Endpoint(), RedirectURL: redirectURL, Scopes: scopes}, nil
}

func (c *oidcClient) redeemCode(ctx context.Context, attempt OIDCAttempt, code string) (subject string, claims personClaims, _ error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	provider, config, err := c.discoverProvider(ctx, attempt.RedirectURL)
	if err != nil {
		return "", claims, err
	}
	token, err := config.Exchange(ctx, code, oauth2.VerifierOption(attempt.CodeVerifier))
	if err != nil {
		return "", claims, err
	}
	rawIDToken, _ := token.Extra("id_token").(string)
	idToken, err := provider.Verifier(&oidc.Config{ClientID: c.ClientID}).Verify(ctx, rawIDToken)
	if err != nil {
		return "", claims, err
	}
	if attempt.Nonce == "" || idToken.Nonce != attempt.Nonce {
		return "", claims, errors.New("the ID token's nonce is not that of this sign-in")
	}
	if err := idToken.Claims(&claims); err != nil {
		return "", claims, err
	}
	// In the code flow, a provider may return the scopes' claims only from userinfo (OpenID Connect Core, 5.4).
	if claims.Groups != nil && claims.selectName() != "" || provider.UserInfoEndpoint() == "" {
		return idToken.Subject, claims, nil
	}
	userInfo, err := provider.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return "", claims, err
	}
	if userInfo.Subject != idToken.Subject {
		return "", claims, errors.New("the userinfo response and the ID token have different subjects")
	}
	err = userInfo.Claims(&claims)
	return idToken.Subject, claims, err
}
