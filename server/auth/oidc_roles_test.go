package auth

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/model"
)

func TestResolveGroups_HighestRoleWithItsNamespaces(t *testing.T) {
	var mappings []GroupRole
	for text := range strings.FieldsSeq("staff=viewer search=editor:search ads=editor:ads guests=viewer:billing sre=editor cn=root,dc=x=admin") {
		var mapping GroupRole
		testenv.RequireNoError(t, mapping.UnmarshalText([]byte(text)))
		mappings = append(mappings, mapping)
	}
	for groups, expected := range map[string]string{
		"":                 "",
		"unknown Staff":    "",
		"staff guests":     "viewer",
		"guests search":    "editor in search",
		"search ads staff": "editor in ads, search",
		"search sre":       "editor",
		"ads cn=root,dc=x": "admin",
	} {
		if actual := describeGrant(resolveGroups(mappings, strings.Fields(groups))); actual != expected {
			t.Errorf("groups %q: grant = %q, expected %q", groups, actual, expected)
		}
	}
}

func TestGroupRoleUnmarshalText_RejectsInvalidText(t *testing.T) {
	for _, text := range []string{"", "staff", "=viewer", "staff=", "staff=worker", "staff=editor:", "staff=editor:Search", "staff=editor:a,b"} {
		if err := new(GroupRole).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q: error = nil, expected one", text)
		}
	}
}

func FuzzGroupRoleUnmarshalText(f *testing.F) {
	f.Add("cn=search,dc=x=editor:search")
	f.Fuzz(func(t *testing.T, text string) {
		var mapping GroupRole
		if mapping.UnmarshalText([]byte(text)) == nil && (mapping.Group == "" || !slices.Contains(model.UserRoles, mapping.Role)) {
			t.Errorf("%q: mapping = %+v, expected a group and a user role", text, mapping)
		}
	})
}
