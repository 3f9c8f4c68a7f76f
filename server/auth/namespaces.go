package auth

import (
	"fmt"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// IsNamespaced reports whether p's role holds only in p.Namespaces.
func (p Principal) IsNamespaced() bool { return len(p.Namespaces) > 0 }

// RequireGlobal returns [ErrForbidden] if p is restricted to namespaces.
func (p Principal) RequireGlobal() error {
	if p.IsNamespaced() {
		return fmt.Errorf("%w: this concerns the whole installation, and %s is restricted to namespaces (%s)", ErrForbidden, p.Name, p.Namespaces)
	}
	return nil
}

// SelectNamespace returns p restricted to one of its namespaces, or to [model.NoNamespace].
func (p Principal) SelectNamespace(namespace string) (Principal, error) {
	if namespace == model.NoNamespace {
		namespace = ""
	} else if err := rule.ValidateNamespace(namespace); err != nil {
		return p, rule.FieldErrorf("namespace", "%s", err)
	}
	selected := model.Namespaces{namespace}
	if err := p.requireNamespaces(selected); err != nil {
		return p, err
	}
	p.Namespaces = selected
	p.selectedNamespace = namespace
	return p, nil
}

// SelectedNamespace returns the namespace that [Principal.SelectNamespace] selected, or "". It is the default of the
// rules that p writes.
func (p Principal) SelectedNamespace() string { return p.selectedNamespace }

// requireNamespaces returns [ErrForbidden] unless p's role holds in all of namespaces. An empty list means everywhere.
func (p Principal) requireNamespaces(namespaces model.Namespaces) error {
	if !p.Namespaces.Covers(namespaces) {
		return fmt.Errorf("%w: %s is restricted to namespaces (%s), and must name only those", ErrForbidden, p.Name, p.Namespaces)
	}
	return nil
}

// describeGrant formats a role and its namespaces for the audit log.
func describeGrant(role model.Role, namespaces model.Namespaces) string {
	if len(namespaces) == 0 {
		return string(role)
	}
	return fmt.Sprintf("%s in %s", role, namespaces)
}
