package auth_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/servertest"
)

func TestSignIn_ThrottlesOnlyTheGuessingClient(t *testing.T) {
	service := servertest.Start(t).Auth
	createAdmin(t, service, "ann")
	earlierSession, _ := signIn(t, service, "ann", password)
	for i := range 10 {
		guess := auth.SignInAttempt{Name: "ann", Secret: "guess", Address: fmt.Sprint("2001:db8::", i+1), DeviceCookie: fmt.Sprint("forged.", i)}
		expectError(t, errorOf(service.SignIn(t.Context(), guess)), auth.ErrUnauthenticated)
	}
	_, err := service.SignIn(t.Context(), auth.SignInAttempt{Name: "ann", Secret: password, Address: "2001:db8::1"})
	if _, ok := errors.AsType[*auth.ThrottledError](err); !ok {
		t.Errorf("error after 10 failures = %v, expected a ThrottledError", err)
	}
	for name, attempt := range map[string]auth.SignInAttempt{
		"another address": {Name: "ann", Secret: password, Address: "192.0.2.7"},
		"a device cookie": {Name: "ann", Secret: password, Address: "2001:db8::1", DeviceCookie: earlierSession.DeviceCookie},
		"a token":         {Name: "ann", Secret: servertest.AdminToken, Address: "2001:db8::1"},
	} {
		if _, err := service.SignIn(t.Context(), attempt); err != nil {
			t.Errorf("%s: error = %v, expected none", name, err)
		}
	}
}
