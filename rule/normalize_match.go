package rule

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/indextable"
)

// normalizeSelectors normalizes every field of r that names attributes.
func (n *normalizer) normalizeSelectors(r *Rule) {
	n.inField("per", func() { r.Per = n.normalizePer(r.Per) })
	n.inField("match", func() {
		r.Match = n.normalizeMatch(r.Match)
		if len(r.Match) == 0 {
			r.Match = nil
		}
	})
	n.inField("except", func() { r.Except = nilIfEmpty(normalizeList(n, r.Except, MaxListEntries, n.normalizeException)) })
	n.inField("costs", func() {
		r.Costs = nilIfEmpty(normalizeFirstMatchList(n, r.Costs, MaxListEntries, n.normalizeCost))
	})
	n.inField("overrides", func() { n.normalizeOverrides(r) })
	n.inField("priorities", func() {
		r.Priorities = nilIfEmpty(normalizeFirstMatchList(n, r.Priorities, MaxListEntries, n.normalizeRanking))
	})
	if r.Queue != nil {
		n.inField("queue", func() { r.Queue = n.normalizeQueue(*r.Queue) })
	}
	if r.Share != nil {
		n.inField("share", func() { r.Share = n.normalizeShare(*r.Share) })
	}
}

func (n *normalizer) normalizePer(names []string) []string {
	names = normalizeList(n, names, MaxMatchAttributes, n.validateAttributeName)
	if len(names) == 0 {
		return names
	}
	return removeDuplicates(names)
}

// validateAttributeName rejects a name that differs from a built-in one only in case or spaces, which would never
// match.
func (n *normalizer) validateAttributeName(name string) string {
	if slices.Contains(BuiltinAttributes, name) || !n.validateText(name, MaxNameBytes) {
		return name
	}
	trimmed := strings.TrimSpace(name)
	switch lower := strings.ToLower(trimmed); {
	case trimmed == "":
		n.fail("an attribute needs a name, such as tenant")
	case slices.Contains(BuiltinAttributes, lower):
		n.fail("built-in attributes are spelled in lower case, without spaces: did you mean %q?", lower)
	case trimmed != name:
		n.fail("%q has spaces around it: did you mean %q?", name, trimmed)
	}
	return name
}

// normalizeMatch returns a normalized copy of m, which is never nil.
func (n *normalizer) normalizeMatch(m Match) Match {
	result := make(Match, len(m))
	if !n.validateCount(len(m), MaxMatchAttributes, "attributes") {
		return result
	}
	for _, name := range m.sortedNames() {
		n.inField(name, func() { result[name] = n.normalizeValues(n.validateAttributeName(name), m[name]) })
	}
	return result
}

func (n *normalizer) normalizeValues(attribute string, values Values) Values {
	switch len(values) {
	case 0:
		n.fail("an empty list matches nothing: give a value, or remove the attribute")
		return nil
	case 1:
		return Values{n.normalizeValue(attribute, values[0])}
	}
	return removeDuplicates(normalizeList(n, values, MaxMatchValues, func(value string) string { return n.normalizeValue(attribute, value) }))
}

func (n *normalizer) normalizeValue(attribute, value string) string {
	if value == "" || !n.validateText(value, MaxTextBytes) {
		return value
	}
	if attribute == AttrKey {
		return n.fingerprintKey(value)
	}
	if IsCredential(attribute) {
		return n.fingerprintCredential(value)
	}
	normalized, err := normalizeMatchValue(attribute, value)
	if err != nil {
		n.fail("%v", err)
		return value
	}
	return normalized
}

// fingerprintCredential returns the stored form of a custom credential attribute's value. A pattern stays as written,
// because a fingerprint cannot match a wildcard.
func (n *normalizer) fingerprintCredential(value string) string {
	if digest, isFingerprint := ParseFingerprint(value); isFingerprint {
		return digest.Fingerprint()
	}
	if n.secret == nil || strings.Contains(value, "*") {
		return value
	}
	return n.secret.Fingerprint(value)
}

// fingerprintKey returns the stored form of a key. It rejects likely typos, which could not be detected after
// hashing.
func (n *normalizer) fingerprintKey(key string) string {
	digest, isFingerprint := ParseFingerprint(key)
	switch {
	case isFingerprint:
		return digest.Fingerprint()
	case strings.HasPrefix(key, FingerprintPrefix):
		n.fail("a fingerprint is %s and 32 hex digits: copy the whole of it, or give the key itself", FingerprintPrefix)
	case strings.Contains(key, "*"):
		n.fail("a key is stored as a fingerprint, so it takes no wildcard: list whole keys, or match on tenant or tier")
	case strings.Contains(key, "…"):
		n.fail("this is the masked form of a key: give the whole key, or its fingerprint")
	case strings.TrimSpace(key) != key:
		n.fail("the key has spaces around it: remove them")
	case n.secret != nil:
		return n.secret.Fingerprint(key)
	}
	return key
}

func (n *normalizer) normalizeException(m Match) Match {
	if len(m) == 0 {
		n.fail("an empty exception covers every request: name an attribute, or set action to off")
	}
	return n.normalizeMatch(m)
}

// normalizeFirstMatchList normalizes a list in which the first match wins, and rejects unreachable entries.
// normalize also returns text that identifies the entry's match, and is empty for an empty match.
func normalizeFirstMatchList[T any](n *normalizer, list []T, maxCount int, normalize func(T) (T, string)) []T {
	identities := make([]string, min(len(list), maxCount))
	firstIndexes := indextable.New(len(identities), func(index int) string { return identities[index] })
	index := -1
	return normalizeList(n, list, maxCount, func(entry T) T {
		index++
		errorCount := len(n.errors)
		entry, identity := normalize(entry)
		if len(n.errors) > errorCount {
			return entry
		}
		if earlier := firstIndexes.Find(identity); earlier != indextable.NotFound {
			n.failField("match", "is the same as that of entry [%d], and the first match wins: keep one", earlier)
		} else if earlier := firstIndexes.Find(""); earlier != indextable.NotFound {
			n.failField("match", "is never reached, because entry [%d] matches every request: move that one last", earlier)
		} else {
			identities[index] = identity
			firstIndexes.Add(index)
		}
		return entry
	})
}

func (n *normalizer) normalizeCost(cost Cost) (Cost, string) {
	n.inField("match", func() { cost.Match = n.normalizeMatch(cost.Match) })
	n.validateAmount("cost", cost.Cost)
	n.inField("weights", func() { cost.Weights = n.normalizeUnitWeights(cost) })
	return cost, cost.Match.String()
}

func (n *normalizer) normalizeRanking(ranking Ranking) (Ranking, string) {
	n.inField("match", func() { ranking.Match = n.normalizeMatch(ranking.Match) })
	if ranking.Priority == "" {
		n.failField("priority", "missing: use %s", joinWords(Priorities, "or"))
	}
	ranking.Priority = normalizeEnum(n, "priority", ranking.Priority, Priorities)
	return ranking, ranking.Match.String()
}

// normalizeOverrides keeps the form that the overrides of r have.
func (n *normalizer) normalizeOverrides(r *Rule) {
	if r.Overrides != nil {
		r.packedOverrides = OverrideList{}
		r.Overrides = normalizeFirstMatchList(n, r.Overrides, MaxOverrides, func(o Override) (Override, string) {
			o = n.normalizeOverride(o, r)
			return o, o.Match.String()
		})
		return
	}
	list := normalizeFirstMatchList(n, r.ListOverrides(), MaxOverrides, func(p PackedOverride) (PackedOverride, string) {
		// An override that is normalized already keeps its memory.
		if normalized := n.normalizeOverride(p.Unpack(), r).Pack(); normalized != p {
			p = normalized
		}
		return p, p.GetMatchKey()
	})
	*r = r.WithOverrides(list)
}

func (n *normalizer) normalizeOverride(o Override, r *Rule) Override {
	n.inField("match", func() {
		if len(o.Match) == 0 {
			n.fail("missing: say whom the override is for, such as {tenant: acme}, or change the rule's own limit")
		}
		o.Match = n.normalizeMatch(o.Match)
	})
	n.validateLimitAndBurst(o.Limit, o.Burst, r.Algorithm)
	n.inField("reason", func() { n.validateMultilineText(o.Reason) })
	if o.Expires.IsZero() {
		return o
	}
	o.Expires = o.Expires.UTC().Truncate(time.Millisecond)
	if year := o.Expires.Year(); year < 1971 || year > 2200 { // within the range of int64 nanoseconds since 1970
		n.failField("expires", "the year %d is out of range: use 1971 to 2200, or leave it out for an override that never expires", year)
	}
	return o
}

func (n *normalizer) normalizeShare(share Share) *Share {
	n.inField("by", func() { n.validateAttributeName(share.By) })
	n.inField("weights", func() {
		share.Weights = n.normalizeWeights(share.Weights, func(name string) string {
			if share.By != AttrKey && strings.Contains(name, "*") {
				n.fail("a weight belongs to one name, so it takes no wildcard: list the names; the rest weigh 1")
			}
			return n.normalizeValue(share.By, name)
		})
	})
	return &share
}

// normalizeWeights returns a copy with normalized names, or nil if weights is empty. Its errors quote no name, which
// may be a credential.
func (n *normalizer) normalizeWeights(weights map[string]float64, normalizeName func(string) string) map[string]float64 {
	if len(weights) == 0 || !n.validateCount(len(weights), MaxListEntries, "entries") {
		return nil
	}
	result := make(map[string]float64, len(weights))
	for _, written := range slices.Sorted(maps.Keys(weights)) {
		name := normalizeName(written)
		weight := weights[written]
		inRange := weight >= 1/MaxWeight && weight <= MaxWeight
		switch _, repeated := result[name]; {
		case name == "":
			n.fail("an entry has no name: give it one")
		case repeated:
			n.fail("two entries mean the same name: keep one")
		case !inRange:
			n.fail("%v is out of range: a weight is above 0 and at most %.0f", weight, MaxWeight)
		}
		result[name] = weight
	}
	return result
}
