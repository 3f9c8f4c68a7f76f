package main

import (
	"testing"

	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
)

func TestOIDCFlagsValidate_RequiresCompleteAndSecureSettings(t *testing.T) {
	roles := []auth.GroupRole{{Group: "staff", Role: model.RoleViewer}}
	for _, test := range []struct {
		flags   oidcFlags
		isValid bool
	}{
		{oidcFlags{}, true},
		{oidcFlags{Issuer: "https://id.example.com", ClientID: "weir", Role: roles}, true},
		{oidcFlags{Issuer: "http://127.0.0.1:9000", ClientID: "weir", Role: roles}, true},
		{oidcFlags{Issuer: "http://id.example.com", ClientID: "weir", Role: roles}, false},
		{oidcFlags{Issuer: "id.example.com", ClientID: "weir", Role: roles}, false},
		{oidcFlags{Issuer: "https://user:password@id.example.com", ClientID: "weir", Role: roles}, false},
		{oidcFlags{Issuer: "https://id.example.com", ClientID: "weir"}, false},
		{oidcFlags{Issuer: "https://id.example.com", Role: roles}, false},
		{oidcFlags{ClientID: "weir", Role: roles}, false},
	} {
		if err := test.flags.validate(); (err == nil) != test.isValid {
			t.Errorf("%+v: error = %v, expected valid = %t", test.flags, err, test.isValid)
		}
	}
}
