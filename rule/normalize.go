package rule

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// Normalize validates r and returns its stored form: enumerations, windows and addresses are canonical, defaults are
// not filled in, and credentials are fingerprints unless secret is nil. It is idempotent, does not modify r, and
// preserves the difference between nil and empty in Per and Overrides. The error is a [FieldErrors].
func (r Rule) Normalize(secret *Secret) (Rule, error) {
	n := normalizer{secret: secret}
	r = n.normalizeRule(r)
	return finishNormalization(&n, r)
}

// Normalize validates an override of the normalized rule r, as [Rule.Normalize] does.
func (o Override) Normalize(r Rule, secret *Secret) (Override, error) {
	n := normalizer{secret: secret}
	o = n.normalizeOverride(o, &r)
	return finishNormalization(&n, o)
}

// Normalize validates a match, as [Rule.Normalize] does. Its String is then the identity of an override.
func (m Match) Normalize(secret *Secret) (Match, error) {
	n := normalizer{secret: secret}
	n.inField("match", func() { m = n.normalizeMatch(m) })
	return finishNormalization(&n, m)
}

// NormalizeAll normalizes a set of rules, whose ids must be unique and whose replaces lists must have no cycle. Field
// paths have the form rules[3].limit.
func NormalizeAll(rules []Rule, secret *Secret) ([]Rule, error) {
	n := normalizer{secret: secret}
	n.inField("rules", func() {
		rules = normalizeList(&n, rules, MaxRules, n.normalizeRule)
		if len(n.errors) == 0 {
			n.validateAcyclic(rules, n.indexByID(rules))
		}
	})
	return finishNormalization(&n, rules)
}

// normalizer validates the parts of a rule and returns their canonical forms.
type normalizer struct {
	validator
	secret *Secret
}

func finishNormalization[T any](n *normalizer, value T) (T, error) {
	if err := n.toError(); err != nil {
		return *new(T), err
	}
	return value, nil
}

// normalizeList returns a normalized copy of list, nil only if list is.
func normalizeList[T any](n *normalizer, list []T, maxCount int, normalize func(T) T) []T {
	if list == nil || !n.validateCount(len(list), maxCount, "entries") {
		return nil
	}
	result := make([]T, len(list))
	for i := 0; i < len(list) && !n.isFull(); i++ {
		n.atIndex(i, func() { result[i] = normalize(list[i]) })
	}
	return result
}

// indexByID maps each id to the index of its rule, and reports duplicates.
func (n *normalizer) indexByID(rules []Rule) map[string]int {
	indexes := make(map[string]int, len(rules))
	for i := range rules {
		if _, taken := indexes[rules[i].ID]; taken {
			n.atIndex(i, func() { n.failField("id", "%q is the id of an earlier rule too: rename or remove one", rules[i].ID) })
		}
		indexes[rules[i].ID] = i
	}
	return indexes
}

func (n *normalizer) validateAcyclic(rules []Rule, indexes map[string]int) {
	visited := make([]bool, len(rules))
	finished := make([]bool, len(rules))
	var visit func(i int)
	visit = func(i int) {
		visited[i] = true
		for _, id := range rules[i].Replaces {
			if next, exists := indexes[id]; exists && !visited[next] {
				visit(next)
			} else if exists && !finished[next] {
				n.atIndex(i, func() {
					n.failField("replaces", "%q in turn replaces %q, directly or through others, so neither would apply: break the cycle", id, rules[i].ID)
				})
			}
		}
		finished[i] = true
	}
	for i := range rules {
		if !visited[i] {
			visit(i)
		}
	}
}

func (n *normalizer) normalizeRule(r Rule) Rule {
	errorCount := len(n.errors)
	n.inField("id", func() { n.validateID(r.ID) })
	n.inField("description", func() { n.validateMultilineText(r.Description) })
	n.validateNamespace(r.Namespace)
	if r.Scope == "" {
		n.failField("scope", "missing: say whom the rule limits, with %s", joinWords(Scopes, "or"))
	}
	r.Scope = normalizeEnum(n, "scope", r.Scope, Scopes)
	r.Algorithm = normalizeEnum(n, "algorithm", r.Algorithm, Algorithms)
	r.Purpose = normalizeEnum(n, "purpose", r.Purpose, Purposes)
	r.Consistency = normalizeEnum(n, "consistency", r.Consistency, Consistencies)
	r.OnFailure = normalizeEnum(n, "on_failure", r.OnFailure, FailureModes)
	r.Action = normalizeEnum(n, "action", r.Action, Actions)
	n.inField("window", func() { r.Window = n.normalizeWindow(r.Window) })
	n.inField("unit", func() { r.Unit = n.normalizeUnit(r.Unit) })
	if r.Ban != nil {
		n.inField("ban", func() { r.Ban = n.normalizeBan(*r.Ban) })
	}
	if r.Count != nil {
		n.inField("count", func() { r.Count = n.normalizeCount(*r.Count, r.Algorithm) })
	}
	n.inField("timezone", func() { r.Timezone = n.normalizeTimezone(r.Timezone) })
	n.inField("regions", func() { r.Regions = n.normalizeRegions(r.Regions) })
	n.inField("replaces", func() { r.Replaces = n.normalizeReplaces(r.Replaces, r.ID) })
	if r.Envoy != nil {
		n.inField("envoy", func() { r.Envoy = n.normalizeEnvoyReply(*r.Envoy) })
	}
	if r.Response != nil {
		n.inField("response", func() { r.Response = n.normalizeResponse(*r.Response) })
	}
	if r.Adaptive != nil {
		r.Adaptive = new(*r.Adaptive)
	}
	n.validateLimitAndBurst(r.Limit, r.Burst, r.Algorithm)
	n.inField("tiers", func() { r.Tiers = n.normalizeTiers(&r) })
	n.normalizeSelectors(&r)
	if len(n.errors) == errorCount {
		n.validateCombination(r.WithDefaults())
	}
	return r
}

func (n *normalizer) validateID(id string) {
	isAllowed := func(r rune) bool {
		return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || strings.ContainsRune("._-", r)
	}
	suggestion := strings.Map(func(r rune) rune {
		if isAllowed(r) {
			return r
		}
		return '-'
	}, strings.ToLower(id))
	switch {
	case id == "":
		n.fail("missing: name the rule, such as free-search")
	case !n.validateCount(len(id), MaxNameBytes, "bytes"):
	case suggestion != id:
		if strings.Trim(suggestion, "-") == "" {
			suggestion = "free-search"
		}
		n.fail("%q may hold only lower-case letters, digits, dots, underscores and hyphens: try %q", id, suggestion)
	case id == "." || id == "..":
		n.fail("%q can't be part of a URL: add a letter or a digit", id)
	}
}

// validateMultilineText is validateText for text that may contain line breaks and tabs.
func (n *normalizer) validateMultilineText(text string) {
	n.validateText(strings.Map(func(r rune) rune {
		if r == '\n' || r == '\r' || r == '\t' {
			return ' '
		}
		return r
	}, text), MaxTextBytes)
}

// validateText validates one line of text. Its errors do not quote the text, which may be a credential.
func (n *normalizer) validateText(text string, maxCount int) bool {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		n.fail("holds a control character or bytes that are not UTF-8: remove them")
		return false
	}
	return n.validateCount(len(text), maxCount, "bytes")
}

// normalizeEnum returns the member of known that equals word, ignoring case and separators. An empty word stays
// empty.
func normalizeEnum[T ~string](n *normalizer, field string, word T, known []T) T {
	if word == "" || slices.Contains(known, word) {
		return word
	}
	if near, found := findNearest(string(word), known); found && foldName(string(near)) == foldName(string(word)) {
		return near
	}
	n.failField(field, "%q is unknown: %s", truncateText(string(word)), SuggestName(string(word), known))
	return word
}

func (n *normalizer) normalizeWindow(w Window) Window {
	if w == "" {
		n.fail("missing: say how long the limit runs, such as 1s, 1m or 1d")
		return w
	}
	if !n.validateText(string(w), MaxNameBytes) {
		return w
	}
	w, err := ParseWindow(string(w))
	if err != nil {
		n.fail("%v", err)
	}
	return w
}

func (n *normalizer) normalizeTimezone(name string) string {
	name = strings.TrimSpace(name)
	if strings.EqualFold(name, "UTC") {
		return "UTC"
	}
	if _, err := time.LoadLocation(name); err != nil || strings.EqualFold(name, "local") || name == "localtime" {
		n.fail("%q is not a time zone that every worker knows: use an IANA name with its capitals, such as America/New_York or UTC", truncateText(name))
	}
	return name
}

func (n *normalizer) normalizeRegions(regions Regions) Regions {
	if regions.Shares == nil {
		for _, mode := range RegionModes {
			if regions.Mode != "" && foldName(string(regions.Mode)) == string(mode) {
				return Regions{Mode: mode}
			}
		}
		if regions.Mode != "" {
			n.fail("%q is unknown: use demand, each, or shares such as {eu: 40, us: 60}", truncateText(string(regions.Mode)))
		}
		return regions
	}
	if regions.Mode != "" || len(regions.Shares) == 0 {
		n.fail("give either a mode (demand or each) or at least one share, such as {eu: 40, us: 60}")
	}
	return Regions{Shares: n.normalizeWeights(regions.Shares, func(region string) string {
		n.validateText(region, MaxNameBytes)
		return region
	})}
}

// normalizeEnvoyReply returns nil for an empty reply, and sorts the metadata's names so that equal objects compare equal.
func (n *normalizer) normalizeEnvoyReply(reply EnvoyReply) *EnvoyReply {
	n.inField("name", func() { n.validateText(reply.Name, MaxTextBytes) })
	var metadata map[string]any
	if reply.Metadata != nil && json.Unmarshal(reply.Metadata, &metadata) != nil {
		n.failField("metadata", "expected a mapping, such as {backend: primary}, whose numbers fit a float64")
	}
	reply.Metadata = nil
	if len(metadata) > 0 {
		reply.Metadata, _ = json.Marshal(metadata) // it was decoded from JSON
		n.inField("metadata", func() { n.validateCount(len(reply.Metadata), MaxTextBytes, "bytes as JSON") })
	} else if reply.Name == "" {
		return nil
	}
	return &reply
}

func (n *normalizer) normalizeReplaces(ids []string, ownID string) []string {
	return removeDuplicates(normalizeList(n, ids, MaxListEntries, func(id string) string {
		n.validateID(id)
		if id == ownID {
			n.fail("a rule can't replace itself: name another rule")
		}
		return id
	}))
}

// validateLimitAndBurst checks the limit and burst of a rule or of an override.
func (n *normalizer) validateLimitAndBurst(limit, burst int64, algorithm Algorithm) {
	n.validateAmount("limit", limit)
	n.validateAmount("burst", burst)
	if algorithm.usesLog() && limit > MaxLogLimit {
		n.failField("limit", "%s keeps a record per request, so its limit is at most %d: lower it, or use sliding_window", algorithm, MaxLogLimit)
	}
	if burst != 0 && algorithm != TokenBucket && algorithm != GCRA && slices.Contains(Algorithms, algorithm) {
		n.failField("burst", "%s has no burst: remove it, or use token_bucket or gcra", algorithm)
	}
}

func (n *normalizer) validateAmount(field string, amount int64) {
	if amount < 0 || amount > MaxLimit {
		n.failField(field, "%d is out of range: use a number from 0 to %d", amount, int64(MaxLimit))
	}
}

func (a Algorithm) usesLog() bool { return a == SlidingLog || a == Concurrency }

// removeDuplicates removes repeated entries in place and keeps the order. An empty list becomes nil.
func removeDuplicates(list []string) []string {
	if len(list) < 2 {
		return nilIfEmpty(list)
	}
	seen := make(map[string]bool, len(list))
	return slices.DeleteFunc(list, func(entry string) bool {
		repeated := seen[entry]
		seen[entry] = true
		return repeated
	})
}

func nilIfEmpty[T any](list []T) []T {
	if len(list) == 0 {
		return nil
	}
	return list
}
