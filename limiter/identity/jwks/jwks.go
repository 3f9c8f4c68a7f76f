// Package jwks verifies JWTs against the key set that an identity provider publishes.
package jwks

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/weir-limiter/weir/limiter/identity"
)

const (
	// maxTokenLength is the limit of Node.js for all headers, and twice that of nginx for one.
	maxTokenLength = 16 << 10
	// clockSkew is how far the provider's clock may be ahead, so that a new token is not rejected for its nbf.
	clockSkew = time.Minute
	// coresPerVerifier limits verification, and so a flood of invalid tokens, to a quarter of the cores.
	coresPerVerifier = 4
)

// algorithms omits none, and HMAC, whose secret a public key set can't hold.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

// Config has the settings of a [Verifier]. The tags define limiterd's flags.
type Config struct {
	URL       string   `name:"jwks-url" placeholder:"URL" help:"The key set that verifies bearer JWTs. A valid token supplies jwt:CLAIM, and its key is its issuer and subject."`
	Issuer    string   `name:"jwt-issuer" placeholder:"ISSUER" help:"The claim iss of a valid JWT."`
	Audiences []string `name:"jwt-audience" placeholder:"AUDIENCE" help:"A value of which the claim aud must have one (default: any audience)."`

	// CacheFile, if set, keeps the key set for a restart while the provider is down.
	CacheFile string       `kong:"-"`
	Client    *http.Client `kong:"-"`
	Logger    *slog.Logger `kong:"-"`
}

// Verifier implements [identity.TokenVerifier]. It is safe for concurrent use and needs no closing:
// its only goroutine is that of a fetch.
type Verifier struct {
	config Config
	keys   atomic.Pointer[keySet]
	// permits is a semaphore for tokens that are not cached. They wait, because dropping one would
	// treat a paying caller as anonymous.
	permits chan struct{}
	// refreshAt is when the next scheduled fetch is due, in Unix nanoseconds.
	refreshAt atomic.Int64

	mu        sync.Mutex
	lastFetch *fetch
}

// New returns a verifier and starts its first fetch.
func New(config Config) (*Verifier, error) {
	if config.URL == "" || config.Issuer == "" {
		return nil, errors.New("JWT verification needs both --jwks-url and --jwt-issuer")
	}
	if u, err := url.Parse(config.URL); err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, fmt.Errorf("--jwks-url: %q is not an https or http URL", config.URL)
	}
	config.Client = cmp.Or(config.Client, http.DefaultClient)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	v := &Verifier{config: config, permits: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/coresPerVerifier))}
	v.keys.Store(v.loadSavedKeys())
	v.startFetch(time.Now())
	return v, nil
}

// Issuer implements [identity.TokenVerifier].
func (v *Verifier) Issuer() string { return v.config.Issuer }

// Verify implements [identity.TokenVerifier]. A cached token neither waits nor allocates.
func (v *Verifier) Verify(text string) *identity.Token {
	if len(text) > maxTokenLength || strings.Count(text, ".") != 2 {
		return nil
	}
	now := time.Now()
	if now.UnixNano() >= v.refreshAt.Load() {
		v.startFetch(now)
	}
	digest := sha256.Sum256(unsafe.Slice(unsafe.StringData(text), len(text))) // a conversion would allocate
	keys := v.keys.Load()
	if entry, isCached := keys.tokens.get(digest); isCached {
		if !now.Before(entry.expiresAt) {
			return nil
		}
		return entry.token
	}
	entry, err := v.verifyWithKeys(keys, text, now)
	if errors.Is(err, errNoMatchingKey) {
		v.startFetch(now).wait() // the provider may have rotated its keys
		if fetched := v.keys.Load(); fetched != keys {
			keys = fetched
			entry, err = v.verifyWithKeys(keys, text, now)
		}
	}
	if err != nil {
		v.config.Logger.Debug("ignored an invalid JWT", "error", err)
		return nil
	}
	keys.tokens.add(digest, entry)
	return entry.token
}

// verifyWithKeys checks the claims before the signature, which costs more.
func (v *Verifier) verifyWithKeys(keys *keySet, text string, now time.Time) (cacheEntry, error) {
	v.permits <- struct{}{}
	defer func() { <-v.permits }()
	signed, err := jose.ParseSignedCompact(text, algorithms)
	if err != nil {
		return cacheEntry{}, err
	}
	payload := signed.UnsafePayloadWithoutVerification()
	registered, err := parseRegisteredClaims(payload)
	if err != nil {
		return cacheEntry{}, err
	}
	expected := jwt.Expected{Issuer: v.config.Issuer, AnyAudience: v.config.Audiences, Time: now}
	if err := registered.ValidateWithLeeway(expected, clockSkew); err != nil {
		return cacheEntry{}, err
	}
	expiresAt := registered.Expiry.Time() // the zero time if exp is absent
	if !now.Before(expiresAt) {
		return cacheEntry{}, jwt.ErrExpired
	}
	if err := keys.verifySignature(signed); err != nil {
		return cacheEntry{}, err
	}
	token := &identity.Token{Claims: flattenClaims(payload)}
	if registered.Subject != "" {
		token.Key = identity.FormatTokenKey(registered.Issuer, registered.Subject)
	}
	return cacheEntry{token: token, expiresAt: expiresAt}, nil
}
