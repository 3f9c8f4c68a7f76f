//go:build !race

package jwks

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/internal/testjwt"
)

func TestVerify_CachedTokenAllocatesNothing(t *testing.T) {
	key := testjwt.NewKey(t, "a")
	provider := httptest.NewServer(testjwt.NewProvider(key))
	defer provider.Close()
	verifier, err := New(Config{URL: provider.URL, Issuer: testjwt.Issuer})
	testenv.RequireNoError(t, err)
	token := key.Sign(t, map[string]any{"scope": strings.Repeat("read ", 100)})
	testenv.WaitUntil(t, "the token is verified", func() bool { return verifier.Verify(token) != nil })
	if actual := testing.AllocsPerRun(1000, func() { verifier.Verify(token) }); actual != 0 {
		t.Errorf("allocations = %v, expected 0", actual)
	}
}
