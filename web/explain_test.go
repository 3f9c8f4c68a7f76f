package web

import (
	"reflect"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestBuildSubjectMatch_SelectsOnlyTheCaller(t *testing.T) {
	perUser := rule.Rule{ID: "u", Scope: rule.ScopeUser}
	global := rule.Rule{ID: "g", Scope: rule.ScopeGlobal}
	for _, c := range []struct {
		request   limiter.Request
		rule      rule.Rule
		attribute string
		expected  rule.Match
	}{
		{limiter.Request{Tenant: "acme", User: "ada"}, perUser, "", rule.Match{"tenant": {"acme"}, "user": {"ada"}}},
		{limiter.Request{User: "ada"}, perUser, "", rule.Match{"tenant": {""}, "user": {"ada"}}},
		{limiter.Request{Tenant: "acme", IP: "192.0.2.1"}, searchRule, "ip", rule.Match{"ip": {"192.0.2.1"}}},
		{limiter.Request{IP: "192.0.2.1"}, global, "", rule.Match{"ip": {"192.0.2.1"}}},
		{limiter.Request{IP: "2001:db8::7"}, global, "", rule.Match{"ip": {"2001:db8::/64"}}},
		{limiter.Request{Tenant: "*"}, searchRule, "tenant", nil},
		{limiter.Request{}, global, "", nil},
	} {
		if actual := buildSubjectMatch(c.request, c.rule, c.attribute); !reflect.DeepEqual(actual, c.expected) {
			t.Errorf("%+v under %s is %v, expected %v", c.request, c.rule.ID, actual, c.expected)
		}
	}
}
