package jwks

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/internal/testjwt"
	"github.com/weir-limiter/weir/limiter/identity"
)

// newVerifier must run in a synctest bubble.
func newVerifier(t *testing.T, provider http.Handler, cacheFile string) *Verifier {
	t.Helper()
	verifier, err := New(Config{
		URL: "http://login.example.com/keys", Issuer: testjwt.Issuer, Audiences: []string{testjwt.Audience},
		CacheFile: cacheFile, Client: httptest.NewTestServer(t, provider).Client(), Logger: slog.New(slog.DiscardHandler),
	})
	testenv.RequireNoError(t, err)
	t.Cleanup(func() { <-verifier.lastFetch.done })
	return verifier
}

func expectValidity(t *testing.T, verifier *Verifier, name, token string, expected bool) {
	t.Helper()
	if actual := verifier.Verify(token) != nil; actual != expected {
		t.Errorf("%s: valid = %t, expected %t", name, actual, expected)
	}
}

func TestVerify_ChecksSignatureAndClaims(t *testing.T) {
	rsaPrivate, err := rsa.GenerateKey(rand.Reader, 2048)
	testenv.RequireNoError(t, err)
	_, edPrivate, err := ed25519.GenerateKey(rand.Reader)
	testenv.RequireNoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		key := testjwt.NewKey(t, "ec")
		rsaKey := testjwt.Key{ID: "rsa", Algorithm: jose.RS256, Private: rsaPrivate}
		edKey := testjwt.Key{ID: "ed", Algorithm: jose.EdDSA, Private: edPrivate}
		keyWithoutID := testjwt.Key{Algorithm: jose.RS256, Private: rsaPrivate}
		verifier := newVerifier(t, testjwt.NewProvider(key, rsaKey, edKey), "")
		now := time.Now().Unix()
		for name, token := range map[string]string{
			"ES256":             key.Sign(t, nil),
			"RS256":             rsaKey.Sign(t, nil),
			"EdDSA":             edKey.Sign(t, nil),
			"no key id":         keyWithoutID.Sign(t, nil),
			"several audiences": key.Sign(t, map[string]any{"aud": []string{"other", testjwt.Audience}}),
			"clock skew":        key.Sign(t, map[string]any{"nbf": now + 30, "iat": now + 30}),
		} {
			expectValidity(t, verifier, name, token, true)
		}
		parts := strings.Split(key.Sign(t, nil), ".")
		otherPayload := strings.Split(key.Sign(t, map[string]any{"sub": "bob"}), ".")[1]
		for name, token := range map[string]string{
			"other issuer":    key.Sign(t, map[string]any{"iss": "https://other.example.com/"}),
			"other audience":  key.Sign(t, map[string]any{"aud": "other"}),
			"expired":         key.Sign(t, map[string]any{"exp": now}),
			"no expiry":       key.Sign(t, map[string]any{"exp": nil}),
			"not yet valid":   key.Sign(t, map[string]any{"nbf": now + 600}),
			"other key":       testjwt.NewKey(t, "ec").Sign(t, nil),
			"changed payload": parts[0] + "." + otherPayload + "." + parts[2],
			"unsigned":        base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + parts[1] + ".",
			"too long":        key.Sign(t, map[string]any{"padding": strings.Repeat("x", maxTokenLength)}),
			"not a JWT":       "a.b.c",
		} {
			expectValidity(t, verifier, name, token, false)
		}
	})
}

func TestVerify_FlattensClaims(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := testjwt.NewKey(t, "a")
		token := newVerifier(t, testjwt.NewProvider(key), "").Verify(key.Sign(t, map[string]any{
			"sub": 42, "org_id": int64(9007199254740993), "trial": true, "one": []string{"x"}, "two": []string{"x", "y"},
			"app": map[string]any{"plan": "pro", "tier": "nested"}, "app.tier": "outer",
		}))
		if token == nil || token.Key != testjwt.Issuer+"#42" {
			t.Fatalf("token = %+v, expected the key of subject 42", token)
		}
		for name, expected := range map[string]string{
			"org_id": "9007199254740993", "trial": "true", "one": "x", "two": "", "app": "", "app.plan": "pro", "app.tier": "outer",
		} {
			var actual string
			if i := slices.IndexFunc(token.Claims, func(claim identity.TokenClaim) bool { return claim.Name == name }); i >= 0 {
				actual = token.Claims[i].Value
			}
			if actual != expected {
				t.Errorf("claim %s = %q, expected %q", name, actual, expected)
			}
		}
	})
}

func TestVerify_CachesUntilExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := testjwt.NewKey(t, "a")
		verifier := newVerifier(t, testjwt.NewProvider(key), "")
		token := key.Sign(t, nil)
		expectValidity(t, verifier, "new", token, true)
		verifier.permits = make(chan struct{}) // any verification now deadlocks
		time.Sleep(time.Hour - time.Second)
		expectValidity(t, verifier, "cached", token, true)
		time.Sleep(time.Second)
		expectValidity(t, verifier, "expired", token, false)
	})
}

func TestVerify_FollowsKeyRotation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		oldKey := testjwt.NewKey(t, "old")
		newKey := testjwt.NewKey(t, "new")
		provider := testjwt.NewProvider(oldKey)
		verifier := newVerifier(t, provider, "")
		oldToken := oldKey.Sign(t, nil)
		time.Sleep(minFetchInterval)
		provider.PublishKeys(oldKey, newKey)
		expectValidity(t, verifier, "first token of the new key", newKey.Sign(t, nil), true)
		expectValidity(t, verifier, "old key, still published", oldToken, true)

		provider.PublishKeys(newKey)
		time.Sleep(refreshInterval)
		verifier.Verify(oldToken) // starts the scheduled fetch
		synctest.Wait()
		expectValidity(t, verifier, "cached token of the withdrawn key", oldToken, false)
	})
}

func TestVerify_KeepsKeysDuringOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := testjwt.NewKey(t, "a")
		provider := testjwt.NewProvider(key)
		cacheFile := filepath.Join(t.TempDir(), "jwks.json")
		verifier := newVerifier(t, provider, cacheFile)
		synctest.Wait()
		provider.IsDown.Store(true)
		for range 3 {
			time.Sleep(refreshInterval)
			expectValidity(t, verifier, "during the outage", key.Sign(t, nil), true)
		}
		expectValidity(t, newVerifier(t, provider, cacheFile), "after a restart", key.Sign(t, nil), true)

		synctest.Wait()
		provider.IsDown.Store(false)
		provider.PublishKeys()
		time.Sleep(refreshInterval)
		verifier.Verify(key.Sign(t, nil))
		synctest.Wait()
		expectValidity(t, verifier, "after an empty key set", key.Sign(t, nil), true)
	})
}

func TestVerify_InvalidTokensCauseBoundedFetches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider := testjwt.NewProvider(testjwt.NewKey(t, "a"))
		verifier := newVerifier(t, provider, "")
		unknownKey := testjwt.NewKey(t, "")
		for i := range 200 {
			unknownKey.ID = fmt.Sprint("unknown-", i)
			expectValidity(t, verifier, unknownKey.ID, unknownKey.Sign(t, nil), false)
			time.Sleep(100 * time.Millisecond)
		}
		if actual := provider.FetchCount.Load(); actual != 4 {
			t.Errorf("fetches in 20 s = %d, expected 4", actual)
		}
	})
}

func TestVerify_HungProviderBoundsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		verifier := newVerifier(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }), "")
		token := testjwt.NewKey(t, "a").Sign(t, nil)
		startedAt := time.Now()
		expectValidity(t, verifier, "first", token, false)
		expectValidity(t, verifier, "second", token, false)
		if actual := time.Since(startedAt); actual != maxFetchWait {
			t.Errorf("wait = %v, expected %v", actual, maxFetchWait)
		}
	})
}

func TestTokenCache_KeepsTwoGenerations(t *testing.T) {
	var cache tokenCache
	entry := cacheEntry{token: &identity.Token{Key: strings.Repeat("k", maxGenerationBytes/2)}}
	for i := range byte(6) {
		cache.add(tokenDigest{i}, entry)
	}
	for i := range byte(6) {
		if _, actual := cache.get(tokenDigest{i}); actual != (i >= 2) {
			t.Errorf("entry %d is cached = %t, expected %t", i, actual, i >= 2)
		}
	}
}

func FuzzFlattenClaims(f *testing.F) {
	f.Add([]byte(`{"sub":1,"a":{"b":["c"],"d":null},"e":"\u00e9"}`))
	f.Fuzz(func(t *testing.T, payload []byte) {
		for _, claim := range flattenClaims(payload) {
			if claim.Value == "" {
				t.Errorf("claim %q is empty, expected it to be omitted", claim.Name)
			}
		}
	})
}

func FuzzParseKeySet_KeepsOnlyPublicSigningKeys(f *testing.F) {
	const point = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"
	f.Add([]byte(`{"keys":[{"kty":"OKP","crv":"Ed25519","x":"` + point + `"},{"kty":"oct","k":"YQ"},{"kty":"RSA","n":"AQ","e":"AQAB","use":"enc"}]}`))
	f.Fuzz(func(t *testing.T, document []byte) {
		set, err := parseKeySet(document)
		if err != nil {
			return
		}
		if len(set.keys) == 0 || slices.ContainsFunc(set.keys, func(key jose.JSONWebKey) bool { return !key.IsPublic() || key.Use == "enc" }) {
			t.Errorf("keys = %+v, expected at least one, and only public signing keys", set.keys)
		}
	})
}

func FuzzVerifyWithKeys_RejectsUnsignedClaims(f *testing.F) {
	f.Add(`{"alg":"EdDSA"}`, `{"iss":"issuer","sub":1,"exp":1e10,"aud":["a"]}`, make([]byte, ed25519.SignatureSize))
	f.Add(`{"alg":"none"}`, `{"iss":"issuer","exp":"soon"}`, []byte{})
	public, _, err := ed25519.GenerateKey(rand.Reader)
	testenv.RequireNoError(f, err)
	keys := &keySet{keys: []jose.JSONWebKey{{Key: public}}}
	f.Fuzz(func(t *testing.T, header, payload string, signature []byte) {
		verifier := &Verifier{config: Config{Issuer: "issuer"}, permits: make(chan struct{}, 1)}
		encode := base64.RawURLEncoding.EncodeToString
		text := encode([]byte(header)) + "." + encode([]byte(payload)) + "." + encode(signature)
		if entry, err := verifier.verifyWithKeys(keys, text, time.Now()); err == nil {
			t.Errorf("%s is valid as %+v, expected an error", text, entry.token)
		}
	})
}
