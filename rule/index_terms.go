package rule

import "strings"

// term is text that a subject must have for one value of a condition to match.
type term struct {
	termClass
	text string
}

// termClass says where in a subject the text of a term is.
type termClass struct {
	field Field
	kind  termKind
	// inSegment applies kind to each segment of a path, instead of to the whole value.
	inSegment bool
}

type termKind uint8

const (
	exactTerm termKind = iota
	prefixTerm
	// parentPathTerm is a prefix that consists of whole segments.
	parentPathTerm
	suffixTerm
	infixTerm
	networkTerm
)

// maxInfixBytes is the length of the terms that a longer infix is split into. A lookup hashes the value at every
// offset once for each length in use, so this bounds its cost. Sixteen bytes are selective in any realistic name.
const maxInfixBytes = 16

// hasChoiceOfTerms reports whether m, which is not empty, may be indexed in more than one way.
func (m Matcher) hasChoiceOfTerms() bool {
	return len(m) > 1 || m[0].alternatives != nil && m[0].wildcards != nil
}

// visitTerms calls visit once per value, with the terms that could index it in order of preference. choices is
// scratch space.
func (c *condition) visitTerms(choices []term, visit func(choices []term)) {
	field := c.field.Value()
	visitOne := func(kind termKind, text string) {
		visit(append(choices[:0], term{termClass{field: field, kind: kind}, text}))
	}
	if c.alternatives == nil {
		visitOne(exactTerm, c.onlyValue)
		return
	}
	for _, value := range c.exact {
		visitOne(exactTerm, value)
	}
	if c.wildcards == nil {
		return
	}
	for _, network := range c.wildcards.networks {
		encoded, _ := network.MarshalBinary()
		visitOne(networkTerm, string(encoded))
	}
	for i := range c.wildcards.countPatterns() {
		visit(c.wildcards.appendPatternTerms(choices[:0], field, i))
	}
}

// appendPatternTerms appends the terms that could index the pattern at position, in order of preference.
func (w *wildcardSet) appendPatternTerms(choices []term, field Field, position int) []term {
	if w.paths != nil {
		return w.paths[position].appendTerms(choices, field)
	}
	g := w.globs[position]
	prefix := term{termClass{field: field, kind: prefixTerm}, g[0]}
	suffix := term{termClass{field: field, kind: suffixTerm}, g[len(g)-1]}
	if len(suffix.text) > len(prefix.text) {
		return g.appendInfixTerms(append(choices, suffix, prefix), field)
	}
	return g.appendInfixTerms(append(choices, prefix, suffix), field)
}

func (p pathPattern) appendTerms(choices []term, field Field) []term {
	var parent strings.Builder
	literalCount := 0
	for ; len(p[literalCount]) == 1; literalCount++ { // some segment has a wildcard
		parent.WriteString("/" + p[literalCount][0])
	}
	choices = append(choices, term{termClass{field: field, kind: parentPathTerm}, parent.String()})
	if g := p[literalCount]; g != nil && g[0] != "" {
		choices = append(choices, term{termClass{field: field, kind: prefixTerm}, parent.String() + "/" + g[0]})
	}
	for _, g := range p[literalCount:] {
		if len(g) == 1 {
			choices = append(choices, term{termClass{field, exactTerm, true}, g[0]})
		} else if g != nil {
			choices = g.appendSegmentTerms(choices, field)
		}
	}
	return choices
}

// appendSegmentTerms appends the terms of g, a path segment with a wildcard.
func (g glob) appendSegmentTerms(choices []term, field Field) []term {
	if prefix := g[0]; prefix != "" {
		choices = append(choices, term{termClass{field, prefixTerm, true}, prefix})
	}
	if suffix := g[len(g)-1]; suffix != "" {
		choices = append(choices, term{termClass{field, suffixTerm, true}, suffix})
	}
	return g.appendInfixTerms(choices, field)
}

// appendInfixTerms appends the literals between the wildcards of g. A long one gives terms that overlap by half.
func (g glob) appendInfixTerms(choices []term, field Field) []term {
	class := termClass{field: field, kind: infixTerm}
	for _, literal := range g[1 : len(g)-1] {
		for start := 0; start+maxInfixBytes < len(literal); start += maxInfixBytes / 2 {
			choices = append(choices, term{class, literal[start : start+maxInfixBytes]})
		}
		if literal != "" {
			choices = append(choices, term{class, literal[max(len(literal)-maxInfixBytes, 0):]})
		}
	}
	return choices
}
