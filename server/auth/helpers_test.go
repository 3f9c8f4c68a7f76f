package auth_test

import (
	"errors"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

const password = "correct horse battery"

func errorOf[T any](_ T, err error) error { return err }

func expectError(t *testing.T, actual, expected error) {
	t.Helper()
	if !errors.Is(actual, expected) {
		t.Errorf("error = %v, expected %v", actual, expected)
	}
}

func createAdmin(t *testing.T, service *auth.Service, name string) {
	t.Helper()
	_, err := service.CreateUser(t.Context(), auth.Operator, model.NewUser{Name: name, Role: model.RoleAdmin, Password: password})
	testenv.RequireNoError(t, err)
}

func signIn(t *testing.T, service *auth.Service, name, secret string) (auth.Session, auth.Principal) {
	t.Helper()
	session, err := service.SignIn(t.Context(), auth.SignInAttempt{Name: name, Secret: secret, Address: "192.0.2.1"})
	testenv.RequireNoError(t, err)
	principal, err := service.AuthenticateSession(t.Context(), session.Secret, "192.0.2.1")
	testenv.RequireNoError(t, err)
	return session, principal
}

// openConnection tracks a connection of principal, and returns a function that waits until it is closed.
func openConnection(t *testing.T, principal auth.Principal) (waitUntilClosed func()) {
	ctx, cancel := principal.TrackConnection(t.Context())
	t.Cleanup(cancel)
	testenv.RequireNoError(t, ctx.Err())
	return func() {
		testenv.WaitUntil(t, "the connection of "+principal.Name+" is closed", func() bool { return ctx.Err() != nil })
	}
}
