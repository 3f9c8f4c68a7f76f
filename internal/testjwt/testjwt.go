// Package testjwt is an identity provider for tests: it signs JWTs and serves its key set.
package testjwt

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// The claims iss and aud of a token, unless a test replaces them.
const (
	Issuer   = "https://login.example.com/"
	Audience = "api"
)

// Key is a signing key.
type Key struct {
	ID        string
	Algorithm jose.SignatureAlgorithm
	Private   crypto.Signer
}

// NewKey returns an ES256 key.
func NewKey(t testing.TB, id string) Key {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return Key{ID: id, Algorithm: jose.ES256, Private: private}
}

// Sign returns a token of subject "ann" that expires in an hour. claims adds to and replaces its claims.
func (k Key) Sign(t testing.TB, claims map[string]any) string {
	t.Helper()
	merged := map[string]any{"iss": Issuer, "aud": Audience, "sub": "ann", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(merged, claims)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: k.Algorithm, Key: jose.JSONWebKey{Key: k.Private, KeyID: k.ID}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(merged).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}

// Provider is the handler of a JWKS URL.
type Provider struct {
	// IsDown makes it respond with 503.
	IsDown     atomic.Bool
	FetchCount atomic.Int64
	keys       atomic.Pointer[jose.JSONWebKeySet]
}

// NewProvider returns a provider that publishes keys.
func NewProvider(keys ...Key) *Provider {
	provider := new(Provider)
	provider.PublishKeys(keys...)
	return provider
}

// PublishKeys replaces the key set.
func (p *Provider) PublishKeys(keys ...Key) {
	var set jose.JSONWebKeySet
	for _, key := range keys {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: key.Private.Public(), KeyID: key.ID, Use: "sig"})
	}
	p.keys.Store(&set)
}

func (p *Provider) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	p.FetchCount.Add(1)
	if p.IsDown.Load() {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(p.keys.Load())
}
