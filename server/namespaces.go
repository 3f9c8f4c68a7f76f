package server

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/fleet"
	"github.com/weir-limiter/weir/server/model"
)

// GetTrafficView returns the traffic and usage in the principal's namespaces.
func (s *Service) GetTrafficView(principal auth.Principal) (fleet.TrafficView, error) {
	if err := principal.RequireNamespacedRole(model.RoleViewer); err != nil {
		return nil, err
	}
	if !principal.IsNamespaced() {
		return s.hub.View(), nil
	}
	getRules := func() []rule.Rule { return s.rules.Current().Rules }
	return s.hub.View().Restrict(&model.TrafficScope{Namespaces: principal.Namespaces, GetRules: getRules}), nil
}

// ListNamespaces returns the principal's namespaces or, if it is unrestricted, those that have rules. It does no I/O.
func (s *Service) ListNamespaces(principal auth.Principal) model.Namespaces {
	if principal.IsNamespaced() || !principal.HasRole(model.RoleViewer) {
		return principal.Namespaces
	}
	var namespaces model.Namespaces
	rules := s.rules.Current().Rules
	for i := range rules {
		if rules[i].Namespace != "" {
			namespaces = append(namespaces, rules[i].Namespace)
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// withSelectedNamespace returns r in the principal's selected namespace, unless r names one.
func withSelectedNamespace(r rule.Rule, principal auth.Principal) rule.Rule {
	r.Namespace = cmp.Or(r.Namespace, principal.SelectedNamespace())
	return r
}
