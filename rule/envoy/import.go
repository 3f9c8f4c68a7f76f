package envoy

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

// Import converts configurations to normalized rules, merging files with the same domain. The warnings name what was
// omitted without changing a verdict. Anything that would change one is an error, of type [rulefile.Errors].
func Import(files []rulefile.File) (rules []rule.Rule, warnings rulefile.Errors, err error) {
	im := importer{rules: []rule.Rule{}}
	for _, domain := range im.readDomains(files) {
		im.validateDistinct(domain.children)
		if len(im.errors) == 0 {
			im.importDomain(domain)
		}
	}
	if len(im.errors) > 0 {
		return nil, nil, im.errors
	}
	rules, err = rule.NormalizeAll(im.rules, nil)
	return rules, im.warnings, err
}

type importer struct {
	diagnostics
	rules []rule.Rule
	// valueCount counts the values compared and written: a default repeats its siblings in every rule below it.
	valueCount int
}

// maxValueCount bounds the quadratic case of an import. It allows 100 values for each of [rule.MaxRules] rules.
const maxValueCount = 10_000_000

func (im *importer) readDomains(files []rulefile.File) (domains []*node) {
	byName := map[string]*node{}
	for _, file := range files {
		errorCount := len(im.errors)
		root := cursor{diagnostics: &im.diagnostics, location: rulefile.Error{File: file.Name}}
		found := readDocuments(root, file.Data)
		if len(found) == 0 && len(im.errors) == errorCount {
			root.fail("holds no ratelimit configuration: expected domain and descriptors, bare, in a ConfigMap or in Helm values; "+
				"if a chart assembles them, %s", helmAdvice)
		}
		for _, domain := range found {
			if first := byName[domain.key]; first != nil {
				first.children = append(first.children, domain.children...)
			} else {
				byName[domain.key] = domain
				domains = append(domains, domain)
			}
		}
	}
	return domains
}

func (im *importer) validateDistinct(siblings []*node) {
	seen := map[[2]string]*node{}
	for _, n := range siblings {
		identity := [2]string{n.key, n.value}
		if earlier := seen[identity]; earlier != nil {
			im.addError(n.location, "duplicate descriptor: the one at %s:%d has the same key %q and value",
				earlier.location.File, earlier.location.Line, n.key)
		}
		seen[identity] = n
		im.validateDistinct(n.children)
	}
}

func (im *importer) importDomain(domain *node) {
	root := branch{node: domain, rule: rule.Rule{Scope: rule.ScopeRoute, Match: rule.Match{DomainAttribute: {domain.key}}}}
	limited := im.appendLimitedBranches(nil, root)
	idsByName := map[string][]string{}
	isReplaced := map[string]bool{}
	for _, b := range limited {
		if l := b.node.limit; !l.unlimited {
			idsByName[l.name] = append(idsByName[l.name], b.rule.ID)
		}
		for _, name := range b.node.limit.replaces {
			isReplaced[name] = true
		}
	}
	for _, b := range limited {
		var replacedIDs []string
		for _, name := range b.node.limit.replaces {
			replacedIDs = append(replacedIDs, idsByName[name]...)
		}
		if im.countValues(len(replacedIDs), b.node) {
			im.addRules(b.node, b.buildRules(replacedIDs, isReplaced[b.node.limit.name]))
		}
	}
}

// countValues adds to valueCount, and reports whether it is still within maxValueCount.
func (im *importer) countValues(count int, n *node) bool {
	if im.valueCount <= maxValueCount && im.valueCount+count > maxValueCount {
		im.addError(n.location, "the rules would need more than %d values to distinguish these descriptors: use fewer wildcards and defaults", maxValueCount)
	}
	im.valueCount += count
	return im.valueCount <= maxValueCount
}

// appendLimitedBranches appends the branches below parent that end in a limit.
func (im *importer) appendLimitedBranches(limited []branch, parent branch) []branch {
	siblingsByKey := map[string][]*node{}
	for _, n := range parent.node.children {
		siblingsByKey[n.key] = append(siblingsByKey[n.key], n)
	}
	for _, n := range parent.node.children {
		if !im.countValues(parent.countValues(), n) {
			break
		}
		b := im.extendBranch(parent, n, siblingsByKey[n.key])
		if n.limit != nil {
			limited = append(limited, b)
		}
		limited = im.appendLimitedBranches(limited, b)
	}
	return limited
}

// extendBranch narrows a branch to one child. Envoy never backtracks, so the values that a sibling takes become an exception.
func (im *importer) extendBranch(parent branch, n *node, siblings []*node) branch {
	b := branch{node: n, rule: parent.rule}
	b.entries = append(slices.Clip(parent.entries), rule.Attribute{Name: n.key, Value: n.value})
	attribute := b.entries.getAttributeName(len(b.entries) - 1)
	_, isMatched := b.rule.Match[attribute]
	if attribute == rule.AttrKey && (isWildcard(n.value) || isMatched || slices.Contains(b.rule.Per, attribute)) {
		im.addError(n.location, "an entry named key is a secret, stored as one fingerprint, so a wildcard or a second one cannot be imported: rename it")
		return b
	}
	b.rule.Match = maps.Clone(b.rule.Match)
	b.rule.Match[KeysAttribute] = rule.Values{string(b.entries.AppendKeys(nil))}
	if n.value != "" {
		b.rule.Match[attribute] = rule.Values{n.value}
	}
	if n.value == "" || isWildcard(n.value) {
		im.countValues(len(siblings), n)
		if values := n.listPrecedingValues(siblings); len(values) > 0 {
			b.rule.Except = append(slices.Clip(b.rule.Except), rule.Match{attribute: values})
		}
		if !n.shareThreshold {
			b.rule.Per = append(slices.Clip(b.rule.Per), attribute)
		}
	}
	b.setIdentity()
	return b
}

// listPrecedingValues returns the siblings' values that take precedence over n, a wildcard or a default: exact values
// first, then wildcards in file order.
func (n *node) listPrecedingValues(siblings []*node) (values rule.Values) {
	isBefore := true
	for _, other := range siblings {
		isBefore = isBefore && other != n
		if other.value == "" {
			continue
		}
		takesPrecedence := isBefore || !isWildcard(other.value)
		if n.value == "" || takesPrecedence && mayOverlap(n.value, other.value) {
			values = append(values, other.value)
		}
	}
	return values
}

// mayOverlap returns false if the prefixes or suffixes of two patterns prove that no text matches both.
func mayOverlap(a, b string) bool {
	prefixA, _, _ := strings.Cut(a, "*")
	prefixB, _, _ := strings.Cut(b, "*")
	suffixA := a[strings.LastIndex(a, "*")+1:]
	suffixB := b[strings.LastIndex(b, "*")+1:]
	return (strings.HasPrefix(prefixA, prefixB) || strings.HasPrefix(prefixB, prefixA)) &&
		(strings.HasSuffix(suffixA, suffixB) || strings.HasSuffix(suffixB, suffixA))
}

func (im *importer) addRules(n *node, rules []rule.Rule) {
	for _, r := range rules {
		_, err := r.Normalize(nil)
		if fieldErrors, found := errors.AsType[rule.FieldErrors](err); found {
			im.addError(n.location, "cannot be imported: %v", fieldErrors[0])
		}
	}
	im.rules = append(im.rules, rules...)
}
