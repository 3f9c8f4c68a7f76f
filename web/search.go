package web

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/web/internal/ruleform"
)

// searchRules returns the rules that match the query and the scope and action filters.
func (c *console) searchRules(r request, rules []rule.Rule) []*rule.Rule {
	search := c.service.ParseRuleSearch(r.Form.Get("q"))
	scope := rule.Scope(r.Form.Get("scope"))
	action := rule.Action(r.Form.Get("action"))
	var matches []*rule.Rule
	for i := range rules {
		candidate := &rules[i]
		passesFilters := (scope == "" || scope == candidate.Scope) && (action == "" || action == cmp.Or(candidate.Action, rule.Reject))
		if passesFilters && search.MatchesRule(candidate) {
			matches = append(matches, candidate)
		}
	}
	return matches
}

func (c *console) submitRuleSearch(r request) (view, error) {
	return c.redirectToSearch(r, rulesSection.url)
}

func (c *console) submitOverrideSearch(r request) (view, error) {
	return c.redirectToSearch(r, buildOverridesURL(r.ruleID()))
}

// redirectToSearch redirects a search form to pageURL, with every word that could be an API key fingerprinted.
func (c *console) redirectToSearch(r request, pageURL string) (view, error) {
	snapshot, err := c.service.GetRules(r.Context(), r.principal)
	if err != nil {
		return view{}, err
	}
	words := strings.FieldsFunc(r.PostForm.Get("q"), func(char rune) bool { return unicode.IsSpace(char) || char == ';' })
	if len(words) > maxSearchWords {
		return view{}, newFieldError("q", "the search has more than "+formatInt(maxSearchWords)+" words")
	}
	for i, word := range words {
		words[i] = c.redactSearchWord(word, snapshot.Rules)
	}
	return redirectTo(buildURLWithQuery(pageURL, r.PostForm, "q", strings.Join(words, " ")), "")
}

// maxSearchWords bounds the work of a search, in which each word costs two scans of all rules.
const maxSearchWords = 32

// redactSearchWord returns a word with the same search results as word that is safe to put in a URL. A key cannot
// be recognized by its format, so a word is kept only if it occurs in rules, which contain no plaintext keys.
func (c *console) redactSearchWord(word string, rules []rule.Rule) string {
	attribute, values, hasValue := strings.Cut(word, "=")
	switch {
	case ruleform.IsRedactedKey(word):
		return word
	case hasValue && rule.IsCredential(attribute):
		keys := strings.Split(values, ",")
		for i, key := range keys {
			keys[i] = c.redactKey(key)
		}
		return attribute + "=" + strings.Join(keys, ",")
	case hasValue && slices.Contains(rule.BuiltinAttributes, attribute):
		return word
	}
	hasResults := func(query string) bool {
		search := c.service.ParseRuleSearch(query)
		for i := range rules {
			if search.MatchesRule(&rules[i]) {
				return true
			}
		}
		return false
	}
	// The search also matches a key by its fingerprint, so results for word alone do not prove that it is no key.
	if fingerprint := c.service.Fingerprint(word); hasResults(fingerprint) || !hasResults(word) {
		return fingerprint
	}
	return word
}
