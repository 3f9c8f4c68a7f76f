package auth_test

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/store"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestBootstrap_GeneratesOnceAndReplacesConfiguredToken(t *testing.T) {
	storetest.ForEachEngine(t, func(t *testing.T, open func() *store.Store) {
		ctx := t.Context()
		s, err := server.New(ctx, server.Config{Store: open()})
		testenv.RequireNoError(t, err)
		t.Cleanup(s.Start())
		bootstrap := func(adminToken string) auth.BootstrapTokens {
			generated, err := s.Auth.Bootstrap(ctx, auth.BootstrapTokens{Admin: adminToken})
			testenv.RequireNoError(t, err)
			return generated
		}
		authenticate := func(token string) error { return errorOf(s.Auth.AuthenticateToken(ctx, token, "")) }

		generated := bootstrap("")
		expectError(t, authenticate(generated.Admin), nil)
		expectError(t, authenticate(generated.Worker), nil)
		if again := bootstrap(""); again != (auth.BootstrapTokens{}) {
			t.Errorf("the second start generated %+v, expected nothing", again)
		}

		const oldToken, newToken = "the-first-configured-token", "the-second-configured-token"
		bootstrap(oldToken)
		bootstrap(newToken + "\n")
		expectError(t, authenticate(oldToken), auth.ErrUnauthenticated)
		expectError(t, authenticate(newToken), nil)
		expectError(t, authenticate(generated.Admin), nil)

		tokens, err := s.Auth.ListTokens(ctx, auth.Operator)
		testenv.RequireNoError(t, err)
		for _, token := range tokens {
			if token.Name == "WEIR_ADMIN_TOKEN" {
				testenv.RequireNoError(t, s.Auth.RevokeToken(ctx, auth.Operator, token.ID))
			}
		}
		bootstrap(newToken)
		expectError(t, authenticate(newToken), auth.ErrUnauthenticated)

		_, err = s.Auth.Bootstrap(ctx, auth.BootstrapTokens{Admin: generated.Worker})
		if err == nil || !strings.Contains(err.Error(), "same value as the worker token") {
			t.Errorf("error = %v, expected one for a secret with two roles", err)
		}
	})
}
