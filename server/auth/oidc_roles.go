package auth

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// GroupRole gives the members of a provider's group a role.
type GroupRole struct {
	Group string
	Role  model.Role
	// Namespace is empty if the role holds everywhere.
	Namespace string
}

// UnmarshalText parses GROUP=ROLE or GROUP=ROLE:NAMESPACE. GROUP may contain "=", as an LDAP name does.
func (g *GroupRole) UnmarshalText(text []byte) error {
	group, grant, hasGrant := strings.CutLast(strings.TrimSpace(string(text)), "=")
	if !hasGrant || group == "" {
		return fmt.Errorf("%q is not GROUP=ROLE or GROUP=ROLE:NAMESPACE", text)
	}
	role, namespace, hasNamespace := strings.Cut(grant, ":")
	if !slices.Contains(rankedRoles, model.Role(role)) {
		return fmt.Errorf("%q: the role must be one of %v", text, rankedRoles)
	}
	if err := rule.ValidateNamespace(namespace); hasNamespace && err != nil {
		return fmt.Errorf("%q: %w", text, err)
	}
	*g = GroupRole{Group: group, Role: model.Role(role), Namespace: namespace}
	return nil
}

// rankedRoles are the roles that a group can have, in ascending order.
var rankedRoles = []model.Role{model.RoleViewer, model.RoleEditor, model.RoleAdmin}

// resolveGroups returns the highest role that groups have, with the namespaces in which they have it. The role is
// empty if no group has one.
func resolveGroups(mappings []GroupRole, groups []string) (model.Role, model.Namespaces) {
	for _, role := range slices.Backward(rankedRoles) {
		var namespaces model.Namespaces
		for _, mapping := range mappings {
			if mapping.Role == role && slices.Contains(groups, mapping.Group) {
				namespaces = append(namespaces, mapping.Namespace)
			}
		}
		if slices.Contains(namespaces, "") {
			return role, nil
		}
		if len(namespaces) > 0 {
			slices.Sort(namespaces)
			return role, slices.Compact(namespaces)
		}
	}
	return "", nil
}
