package rule

import (
	"fmt"
	"unique"
)

// namespaceSyntax has the length limit of a DNS label, so that any Kubernetes namespace is a valid name.
const namespaceSyntax = `^[a-z0-9][a-z0-9._-]{0,62}$`

// namespaceField is not an attribute: a custom attribute with the same name is unrelated.
var namespaceField = Field{name: "namespace", slot: slotNamespace}

// ValidateNamespace returns an error unless name is a valid, non-empty namespace.
func ValidateNamespace(name string) error {
	if !matchesNamespaceSyntax(name) {
		return fmt.Errorf("%.70q is not a namespace: use up to 63 lower-case letters, digits, dots, underscores and hyphens, starting with a letter or a digit", name)
	}
	return nil
}

// matchesNamespaceSyntax runs in every check that names a namespace, so it uses no regular expression. A fuzz test
// holds it equal to namespaceSyntax, which the schema publishes.
func matchesNamespaceSyntax(name string) bool {
	for i, c := range []byte(name) {
		isValid := 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || i > 0 && (c == '.' || c == '_' || c == '-')
		if !isValid {
			return false
		}
	}
	return name != "" && len(name) <= 63
}

func (n *normalizer) validateNamespace(name string) {
	if err := ValidateNamespace(name); name != "" && err != nil {
		n.failField("namespace", "%s", err)
	}
}

// CompileSelection compiles r.Match together with r.Namespace, so that an [Index] skips other namespaces' rules.
func (r *Rule) CompileSelection() Matcher {
	matcher := r.CompileMatch(r.Match)
	if r.Namespace == "" {
		return matcher
	}
	return append(matcher, condition{field: unique.Make(namespaceField), onlyValue: r.Namespace})
}

// AppliesInNamespace reports whether r may apply to the checks in namespace.
func (r *Rule) AppliesInNamespace(namespace string) bool {
	return r.Namespace == "" || r.Namespace == namespace
}

// MayReplace reports whether r.Replaces may name other. A rule in a namespace cannot lift a limit from outside it.
func (r *Rule) MayReplace(other *Rule) bool { return r.AppliesInNamespace(other.Namespace) }
