package rule

import (
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// CollectWarnings returns what is valid in a normalized set but probably a mistake. Field paths have the form
// rules[3].match.path. No warning quotes a value.
func CollectWarnings(rules []Rule) FieldErrors {
	ids := make(map[string]bool, len(rules))
	for i := range rules {
		ids[rules[i].ID] = true
	}
	var l linter
	l.inField("rules", func() {
		for i := range rules {
			l.atIndex(i, func() { l.lintRule(&rules[i], func(id string) bool { return ids[id] }) })
		}
	})
	return l.errors
}

// CollectWarnings is the package's CollectWarnings for one rule. ruleExists tells which ids its set contains.
func (r Rule) CollectWarnings(ruleExists func(id string) bool) FieldErrors {
	var l linter
	l.lintRule(&r, ruleExists)
	return l.errors
}

// CollectWarnings returns the warnings of an override of the normalized rule r.
func (o Override) CollectWarnings(r Rule) FieldErrors {
	var l linter
	l.setRule(&r)
	l.inField("match", func() { l.lintMatch(o.Match) })
	return l.errors
}

// linter collects the warnings of one rule at a time.
type linter struct {
	validator
	// ruleAttributes are the attributes that the rule counts by or matches, and so probably exist.
	ruleAttributes []string
	// matchesDescriptor says that the names are those of an Envoy descriptor, which the rule's author did not choose.
	matchesDescriptor bool
	// suggestions caches suggestAttribute, because a million overrides may repeat one name.
	suggestions map[string]string
}

func (l *linter) setRule(r *Rule) {
	l.ruleAttributes = slices.Concat(r.Per, r.Match.sortedNames())
	_, l.matchesDescriptor = r.Match["envoy.keys"]
	l.suggestions = nil
}

func (l *linter) lintRule(r *Rule, ruleExists func(id string) bool) {
	l.setRule(r)
	l.inField("per", func() { l.lintAttributeNames(r.Per) })
	if !l.matchesDescriptor {
		excepted := Match{}
		for _, exception := range r.Except {
			maps.Copy(excepted, exception)
		}
		l.inField("match", func() { l.lintMatch(r.Match) })
		l.inField("except", func() { l.lintMatch(excepted) })
	}
	l.lintMatchList("overrides", r.CountOverrides(), func(i int) Match { return r.GetOverride(i).Match })
	l.lintMatchList("costs", len(r.Costs), func(i int) Match { return r.Costs[i].Match })
	l.lintMatchList("priorities", len(r.Priorities), func(i int) Match { return r.Priorities[i].Match })
	if r.Share != nil {
		l.inField("share", func() { l.lintMatch(Match{r.Share.By: slices.Collect(maps.Keys(r.Share.Weights))}) })
	}
	for _, id := range r.Replaces {
		if !ruleExists(id) {
			l.failField("replaces", "none of these rules has the id %q, so unless it is defined elsewhere nothing is replaced", id)
		}
	}
	l.inField("costs", func() { l.lintCosts(r) })
}

func (l *linter) lintCosts(r *Rule) {
	for i, entry := range r.Costs {
		if r.Limit > 0 && entry.Cost > r.Capacity() {
			l.atIndex(i, func() {
				l.failField("cost", "%d exceeds the rule's capacity of %d, so these requests are always refused", entry.Cost, r.Capacity())
			})
		}
	}
}

func (l *linter) lintMatchList(field string, count int, getMatch func(index int) Match) {
	l.inField(field, func() {
		for i := 0; i < count && !l.isFull(); i++ {
			l.atIndex(i, func() { l.inField("match", func() { l.lintMatch(getMatch(i)) }) })
		}
	})
}

func (l *linter) lintMatch(m Match) {
	names := m.sortedNames()
	l.lintAttributeNames(names)
	for _, name := range names {
		if slices.ContainsFunc(m[name], hasSurroundingSpace) {
			l.failField(name, "a value has spaces around it, which are matched as part of it: remove them")
		} else if slices.ContainsFunc(m[name], looksPasted) {
			l.failField(name, "curly quotes and commas are matched as part of the value: write several values as [a, b]")
		}
	}
}

// hasSurroundingSpace also detects invisible characters, such as a zero-width space.
func hasSurroundingSpace(value string) bool {
	return strings.TrimFunc(value, func(r rune) bool { return unicode.In(r, unicode.Zs, unicode.Cf) }) != value
}

// looksPasted detects curly quotes around a value, and a list without its brackets.
func looksPasted(value string) bool {
	first, _ := utf8.DecodeRuneInString(value)
	last, _ := utf8.DecodeLastRuneInString(value)
	return first == '“' || first == '‘' || last == '”' || last == '’' || strings.Contains(value, ", ")
}

// builtinSynonyms maps other tools' names for the built-in attributes, in the form of foldName.
var builtinSynonyms = map[string]string{
	"path": AttrEndpoint, "route": AttrEndpoint, "url": AttrEndpoint, "uri": AttrEndpoint,
	"apikey": AttrKey, "token": AttrKey, "clientip": AttrIP, "ips": AttrIP, "keys": AttrKey,
	"tenantid": AttrTenant, "userid": AttrUser, "plan": AttrTier,
}

func (l *linter) lintAttributeNames(names []string) {
	for _, name := range names {
		if slices.Contains(BuiltinAttributes, name) {
			continue
		}
		if name == "namespace" && !l.matchesDescriptor {
			l.fail("%q is a custom attribute here, not the check's namespace: to restrict the rule to a namespace, set its field namespace", name)
			continue
		}
		if l.suggestions == nil {
			l.suggestions = map[string]string{}
		}
		suggestion, cached := l.suggestions[name]
		if !cached {
			suggestion = l.suggestAttribute(name)
			l.suggestions[name] = suggestion
		}
		if suggestion != "" {
			l.fail("%q is a custom attribute, which only requests that send it have: did you mean %q?", name, suggestion)
		}
	}
}

// suggestAttribute returns the attribute of which a custom name is probably a typo or a synonym, or "".
func (l *linter) suggestAttribute(name string) string {
	if !slices.Contains(l.ruleAttributes, name) {
		if suggestion, found := findNearest(name, l.ruleAttributes); found {
			return suggestion
		}
	} else if l.matchesDescriptor {
		return ""
	}
	if synonym, found := builtinSynonyms[foldName(name)]; found {
		return synonym
	}
	suggestion, _ := findNearest(name, BuiltinAttributes)
	return suggestion
}
