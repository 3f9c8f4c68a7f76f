package server

import (
	"slices"
	"strings"
	"unicode"

	"github.com/weir-limiter/weir/rule"
)

// RuleSearch is a parsed query. A rule or an override matches if it contains every term, ignoring case.
//
// The term NAME=VALUE matches a condition on the attribute NAME with a value that contains VALUE. Any other term
// is a substring of an id, a description, a reason, an attribute's name or a value. An API key matches its
// fingerprint.
type RuleSearch struct{ terms []searchTerm }

type searchTerm struct {
	// text is the whole term, in lower case.
	text string
	// attribute is empty unless the term has the form NAME=VALUE. Otherwise value equals text.
	attribute, value string
	// fingerprint is that of value before it was converted to lower case.
	fingerprint string
}

// ParseRuleSearch splits query at spaces and semicolons. NAME=A,B becomes the terms NAME=A and NAME=B.
func (s *Service) ParseRuleSearch(query string) RuleSearch {
	var search RuleSearch
	for word := range strings.FieldsFuncSeq(query, func(r rune) bool { return unicode.IsSpace(r) || r == ';' }) {
		text := strings.ToLower(word)
		attribute, values, hasAttribute := strings.Cut(word, "=")
		// An API key may end in base64 padding.
		if !hasAttribute || attribute == "" || strings.Trim(values, "=") == "" && !slices.Contains(rule.BuiltinAttributes, attribute) {
			search.terms = append(search.terms, searchTerm{text: text, value: text, fingerprint: s.Fingerprint(word)})
			continue
		}
		for value := range strings.SplitSeq(values, ",") {
			term := searchTerm{text: text, attribute: attribute, value: strings.ToLower(value), fingerprint: s.Fingerprint(value)}
			search.terms = append(search.terms, term)
		}
	}
	return search
}

// MatchesRule searches r's id, description, match, exceptions, costs, priorities and overrides.
func (s RuleSearch) MatchesRule(r *rule.Rule) bool {
	return !slices.ContainsFunc(s.terms, func(term searchTerm) bool { return !term.isInRule(r) })
}

// MatchesOverride searches the override's match and reason.
func (s RuleSearch) MatchesOverride(override rule.PackedOverride) bool {
	return !slices.ContainsFunc(s.terms, func(term searchTerm) bool { return !term.isInOverride(override) })
}

func (t searchTerm) isInRule(r *rule.Rule) bool {
	return containsFold(r.ID, t.text) ||
		containsFold(r.Description, t.text) ||
		t.isInMatch(r.Match) ||
		slices.ContainsFunc(r.Except, t.isInMatch) ||
		slices.ContainsFunc(r.Costs, func(cost rule.Cost) bool { return t.isInMatch(cost.Match) }) ||
		slices.ContainsFunc(r.Priorities, func(ranking rule.Ranking) bool { return t.isInMatch(ranking.Match) }) ||
		slices.ContainsFunc(r.ListOverrides(), t.isInOverride)
}

func (t searchTerm) isInOverride(packed rule.PackedOverride) bool {
	override := packed.Unpack()
	return t.isInMatch(override.Match) || containsFold(override.Reason, t.text)
}

func (t searchTerm) isInMatch(match rule.Match) bool {
	for attribute, values := range match {
		if t.attribute == "" && containsFold(attribute, t.text) {
			return true
		}
		if t.attribute != "" && !strings.EqualFold(attribute, t.attribute) {
			continue
		}
		if slices.ContainsFunc(values, func(value string) bool { return value == t.fingerprint || containsFold(value, t.value) }) {
			return true
		}
	}
	return false
}

func containsFold(text, lowerCaseSubstring string) bool {
	return strings.Contains(strings.ToLower(text), lowerCaseSubstring)
}
