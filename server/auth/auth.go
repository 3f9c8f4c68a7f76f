// Package auth authenticates callers of the control plane, and manages users, tokens and console sessions.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/server/internal/dbhealth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// Sentinel errors. Each is wrapped in a message that is safe to show to the caller.
var (
	ErrUnauthenticated = errors.New("not signed in")
	ErrForbidden       = model.ErrForbidden
	ErrLastAdmin       = errors.New("the change would leave no admin: add another admin user or token first")
)

// Service enforces the caller's role in every method that takes a [Principal]. It is safe for concurrent use.
type Service struct {
	store       *store.Store
	health      *dbhealth.Monitor
	logger      *slog.Logger
	credentials *credentialCache
	throttle    *signInThrottle
	// oidc is nil unless single sign-on is enabled.
	oidc *oidcClient
}

// New returns a Service. Its owner calls [Service.EvictExpired] and [Service.Revalidate] periodically.
func New(database *store.Store, health *dbhealth.Monitor, logger *slog.Logger) (*Service, error) {
	throttle, err := newSignInThrottle(database.Secret())
	if err != nil {
		return nil, err
	}
	return &Service{store: database, health: health, logger: logger, credentials: newCredentialCache(), throttle: throttle}, nil
}

// Close cancels every context from [Principal.TrackConnection], and stops the sign-in throttle.
func (s *Service) Close() {
	s.credentials.cancelAll()
	s.throttle.close()
}

// AuthenticateSession returns the holder of a console session. address is the client's IP address.
func (s *Service) AuthenticateSession(ctx context.Context, secret, address string) (Principal, error) {
	return s.authenticate(ctx, store.KindSession, secret, address)
}

// AuthenticateToken returns the holder of an API token. address is the client's IP address.
func (s *Service) AuthenticateToken(ctx context.Context, secret, address string) (Principal, error) {
	return s.authenticate(ctx, store.KindToken, secret, address)
}

func (s *Service) authenticate(ctx context.Context, kind store.CredentialKind, secret, address string) (Principal, error) {
	credential, err := s.lookUpCredential(ctx, hashSecret(secret))
	if err != nil && !errors.Is(err, model.ErrNotFound) {
		return Principal{}, err
	}
	if credential == nil || credential.Kind != kind || !credential.IsValid(time.Now()) {
		return Principal{}, fmt.Errorf("%w: the %s is unknown, revoked or expired", ErrUnauthenticated, kind)
	}
	return Principal{Name: formatActorName(credential.Credential), Role: credential.Role, Namespaces: credential.Namespaces, Address: address, credential: credential}, nil
}

// lookUpCredential queries the database on every call, so that a revocation applies on all servers at once.
// It falls back to the cache only if the database is unavailable.
func (s *Service) lookUpCredential(ctx context.Context, hash string) (*cachedCredential, error) {
	cached := s.credentials.get(hash)
	if cached != nil && (cached.processLocal || s.health.IsDown()) {
		return cached, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dbhealth.ReadTimeout)
	defer cancel()
	stored, err := s.store.GetCredential(ctx, hash)
	switch {
	case err == nil && stored.IsValid(time.Now()):
		return s.credentials.add(stored, false), nil
	case err != nil && !errors.Is(err, model.ErrNotFound):
		if fallback := s.credentials.get(hash); fallback != nil {
			return fallback, nil
		}
	case cached != nil:
		s.credentials.evict(cached)
	}
	return nil, err
}

// EvictExpired closes the connections of the credentials that have expired at now. It does no I/O.
func (s *Service) EvictExpired(now time.Time) {
	for _, cached := range s.credentials.snapshot() {
		if !cached.IsValid(now) {
			s.credentials.evict(cached)
		}
	}
}

// Revalidate closes the connections of the credentials that were revoked, deleted or given another role or other namespaces.
func (s *Service) Revalidate(ctx context.Context) error {
	cachedByHash := s.credentials.snapshot()
	storedByHash, err := s.store.GetCredentials(ctx, slices.Collect(maps.Keys(cachedByHash)))
	if err != nil {
		return err
	}
	for hash, cached := range cachedByHash {
		stored := storedByHash[hash]
		if !cached.processLocal && (stored.Revoked || !stored.HasSameGrant(cached.Credential)) {
			s.credentials.evict(cached)
		}
	}
	return nil
}

// editAccess changes users or credentials, and closes this server's affected connections before it returns.
func (s *Service) editAccess(ctx context.Context, work func(*store.AccessTx) error) error {
	return s.health.RunWrite(ctx, func(ctx context.Context) error {
		if err := s.store.EditAccess(ctx, work); err != nil {
			return err
		}
		if err := s.Revalidate(ctx); err != nil {
			s.logger.Warn("could not revalidate open websockets; the next poll retries", "error", err)
		}
		return nil
	})
}

// CreateLocalWorkerToken returns a token for a worker in this process. It is not stored.
func (s *Service) CreateLocalWorkerToken() string {
	secret, credential := newCredential(store.KindToken, "local", model.RoleWorker)
	s.credentials.add(credential, true)
	return secret
}

func formatActorName(credential store.Credential) string {
	if credential.Kind == store.KindToken {
		return "token:" + credential.Name
	}
	return credential.Name
}

// newCredential generates a secret of 130 random bits, with a prefix for secret scanners.
func newCredential(kind store.CredentialKind, name string, role model.Role) (secret string, _ store.Credential) {
	secret = "weir_" + strings.ToLower(rand.Text())
	return secret, store.Credential{
		ID:      strings.ToLower(rand.Text()[:16]),
		Hash:    hashSecret(secret),
		Kind:    kind,
		Name:    name,
		Role:    role,
		Created: time.Now().UTC().Truncate(time.Second),
	}
}

// hashSecret ignores the surrounding whitespace that files and pasting add.
func hashSecret(secret string) string {
	sum := sha256.Sum256([]byte(strings.TrimSpace(secret)))
	return "sha256:" + hex.EncodeToString(sum[:])
}
