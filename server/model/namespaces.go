package model

import (
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// NoNamespace selects the rules that have no namespace, where an empty value would select all rules.
const NoNamespace = "-"

// maxNamespaces bounds the list of one user or token, which every query of theirs carries.
const maxNamespaces = 100

// Namespaces is a sorted set of namespaces. An empty one is unrestricted. The element "" means no namespace.
type Namespaces []string

// Includes reports whether n is unrestricted or has namespace.
func (n Namespaces) Includes(namespace string) bool {
	return len(n) == 0 || slices.Contains(n, namespace)
}

// Covers reports whether n includes everything that other does.
func (n Namespaces) Covers(other Namespaces) bool {
	if len(other) == 0 {
		return len(n) == 0
	}
	return !slices.ContainsFunc(other, func(namespace string) bool { return !n.Includes(namespace) })
}

// String lists the namespaces for display.
func (n Namespaces) String() string {
	if slices.Equal(n, Namespaces{""}) {
		return NoNamespace
	}
	return strings.Join(n, ", ")
}

// NormalizeNew is [Namespaces.Normalize] for a new credential. It rejects an empty list that is not nil, which a
// script that found no namespaces would send, and which would grant the role everywhere.
func (n Namespaces) NormalizeNew(role Role) (Namespaces, error) {
	if n != nil && len(n) == 0 {
		return nil, rule.FieldErrorf("namespaces", "the list is empty: name at least one, or omit the field for a role that holds everywhere")
	}
	return n.Normalize(role)
}

// Normalize validates the namespaces of a credential with role, and sorts them. The error is a [rule.FieldErrors].
func (n Namespaces) Normalize(role Role) (Namespaces, error) {
	switch {
	case len(n) == 0:
		return nil, nil
	case role != RoleViewer && role != RoleEditor && role != RoleAdmin:
		return nil, rule.FieldErrorf("namespaces", "the %s role cannot be restricted to namespaces: only viewer, editor and admin can", role)
	case len(n) > maxNamespaces:
		return nil, rule.FieldErrorf("namespaces", "there are %d, and the maximum is %d", len(n), maxNamespaces)
	}
	for _, namespace := range n {
		if err := rule.ValidateNamespace(namespace); err != nil {
			return nil, rule.FieldErrorf("namespaces", "%s", err)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(n))), nil
}

// TrafficScope restricts traffic queries to some namespaces. A nil scope includes everything.
type TrafficScope struct {
	Namespaces Namespaces
	// GetRules returns the current rules of all namespaces, sorted by id.
	GetRules func() []rule.Rule
}

// IncludesNamespace reports whether the checks in namespace are in scope.
func (s *TrafficScope) IncludesNamespace(namespace string) bool {
	return s == nil || s.Namespaces.Includes(namespace)
}

// IncludesRule reports whether the counts of the rule with id are in scope.
func (s *TrafficScope) IncludesRule(id string) bool {
	if s == nil {
		return true
	}
	rules := s.GetRules()
	index, exists := slices.BinarySearchFunc(rules, id, func(r rule.Rule, id string) int { return strings.Compare(r.ID, id) })
	return exists && s.Namespaces.Includes(rules[index].Namespace)
}

// ListRuleIDs returns the ids of the rules in scope. The result is never nil.
func (s *TrafficScope) ListRuleIDs() []string {
	ids := []string{}
	for _, r := range s.GetRules() {
		if s.Namespaces.Includes(r.Namespace) {
			ids = append(ids, r.ID)
		}
	}
	return ids
}
