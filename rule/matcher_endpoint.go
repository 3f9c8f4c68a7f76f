package rule

import (
	"slices"
	"strings"
)

// endpointCondition is what a condition on the endpoint needs in addition to its case-folded values.
type endpointCondition struct {
	// written holds the values in the rule's letter case. Its patterns are parallel to the folded ones.
	written valueSet
	// spellings maps a folded exact value to its written form. It has no entry if the two are equal.
	spellings map[string]string
	// hasUpperCase says that written differs from the folded values.
	hasUpperCase  bool
	caseSensitive bool
}

func (a *alternatives) compileEndpoint(values Values, caseSensitive bool) {
	a.endpoint = &endpointCondition{caseSensitive: caseSensitive}
	for _, value := range values {
		path := NormalizePath(value)
		a.addPath(path)
		// A pattern that is written with %2F must match every interpretation of a request that is written alike.
		if unsplit := formatInterpretation(value, literalOptions|keepEncodedSlash); unsplit != path {
			a.addPath(unsplit)
		}
	}
	slices.Sort(a.exact)
	slices.Sort(a.endpoint.written.exact)
	if !a.endpoint.hasUpperCase {
		a.endpoint.written = a.valueSet // share the memory
	}
}

func (a *alternatives) addPath(written string) {
	folded := string(appendFoldedCase(nil, written))
	a.addPathValue(folded)
	a.endpoint.written.addPathValue(written)
	if folded == written {
		return
	}
	a.endpoint.hasUpperCase = true
	if a.endpoint.spellings == nil {
		a.endpoint.spellings = map[string]string{}
	}
	a.endpoint.spellings[folded] = written
}

func (v *valueSet) addPathValue(path string) {
	if !strings.Contains(path, "*") {
		v.exact = append(v.exact, path)
		return
	}
	wildcards := v.ensureWildcards()
	wildcards.paths = append(wildcards.paths, compilePathPattern(path))
}

// matchesPath tests one interpretation of the path of s. A case-sensitive condition ignores foldCase.
func (c *condition) matchesPath(s *Subject, path pathForm, foldCase bool) bool {
	values, text := &c.endpoint.written, path.text
	if foldCase && !c.endpoint.caseSensitive {
		values, text = &c.valueSet, path.folded
	}
	if values.containsExact(text) {
		return true
	}
	if c.wildcards == nil || text == "" {
		return false
	}
	for _, position := range c.wildcards.listCandidates(s, path.folded) {
		if values.wildcards.paths[position].match(text, nil) {
			return true
		}
	}
	return false
}

// findEndpoint returns the condition on the endpoint, or nil.
func (m Matcher) findEndpoint() *condition {
	for i := range m {
		if m[i].alternatives != nil && m[i].endpoint != nil {
			return &m[i]
		}
	}
	return nil
}

// MatchesAllPaths reports whether s, which m matches, matches under every interpretation of its path.
func (m Matcher) MatchesAllPaths(s *Subject) bool {
	c := m.findEndpoint()
	return c == nil || !slices.ContainsFunc(s.paths, func(path pathForm) bool {
		return !path.keepsEmptySegments && !c.matchesPath(s, path, false)
	})
}

// DigestField is [Subject.Digest] for a rule whose match is m. For the endpoint, it hashes the first interpretation
// that matches, with the pattern's literals in the pattern's letter case, so that their spellings share a counter.
// The text that wildcards match keeps its case.
func (m Matcher) DigestField(s *Subject, f Field) (Digest, bool) {
	if f.slot == slotEndpoint {
		if path := m.canonicalizePath(s); path != s.Endpoint {
			return s.secret.Digest(path), true
		}
	}
	return s.Digest(f)
}

func (m Matcher) canonicalizePath(s *Subject) string {
	c := m.findEndpoint()
	if c == nil || !s.hasAmbiguousPath() && !c.endpoint.hasUpperCase {
		return s.Endpoint
	}
	for _, path := range s.paths {
		switch {
		case !c.matchesPath(s, path, true):
		case c.endpoint.caseSensitive || c.endpoint.written.containsExact(path.text):
			return path.text
		case !c.containsExact(path.folded):
			return c.respellPath(s, path)
		case c.endpoint.spellings[path.folded] != "":
			return c.endpoint.spellings[path.folded]
		default:
			return path.folded
		}
	}
	return s.Endpoint
}

// respellPath returns path with the literals of the first pattern that matches it, as the rule writes them.
func (c *condition) respellPath(s *Subject, path pathForm) string {
	grown := append(s.buffer, path.text...)
	respelled := grown[len(s.buffer):]
	for _, i := range c.wildcards.listCandidates(s, path.folded) {
		pattern := c.wildcards.paths[i]
		s.offsets = slices.Grow(s.offsets[:0], len(pattern))[:len(pattern)]
		if !pattern.match(path.folded, s.offsets) {
			continue
		}
		for j, g := range pattern {
			if g != nil {
				segment, _ := cutSegment(path.folded[s.offsets[j]:])
				g.copyLiterals(respelled[s.offsets[j]:], segment, c.endpoint.written.wildcards.paths[i][j])
			}
		}
		break
	}
	return s.retain(grown)
}

// hasAmbiguousPath reports whether the path has several interpretations or an upper-case letter.
func (s *Subject) hasAmbiguousPath() bool {
	return len(s.paths) > 1 || s.paths[0].text != s.paths[0].folded
}
