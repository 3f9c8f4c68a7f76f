// Package envoy maps Envoy's descriptors to the attributes that rules match, and converts a configuration of
// envoyproxy/ratelimit to rules that give the same verdicts.
package envoy

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/rule"
)

// The attributes that every descriptor has, in addition to one per entry.
const (
	DomainAttribute = reservedPrefix + "domain"
	// KeysAttribute holds the entries' keys in order, separated by commas.
	KeysAttribute = reservedPrefix + "keys"

	reservedPrefix = "envoy."
)

// MaxEntries bounds the entries of a descriptor, and so the depth of a configuration. It is half of
// [rule.MaxMatchAttributes], so that an imported rule can match on every entry.
const MaxEntries = 32

// EmptyValue replaces the empty value of an entry. Envoy counts such entries, but rules treat "" as absent.
const EmptyValue = "∅"

// QuotaPrefix starts the id of a rule in Envoy's quota mode, which rejects a request only if every quota group of
// the request is exhausted.
const QuotaPrefix = "envoy-quota."

// descriptionPrefix starts the description of an imported rule.
const descriptionPrefix = "From Envoy: "

// Unit is one of Envoy's windows. All are aligned to the Unix epoch, not to the calendar.
type Unit struct {
	Name   string
	Length time.Duration
}

// Units lists the units in ascending order of length.
var Units = []Unit{
	{"second", time.Second}, {"minute", time.Minute}, {"hour", time.Hour},
	{"day", day}, {"week", 7 * day}, {"month", 30 * day}, {"year", 365 * day},
}

const day = 24 * time.Hour

// GetLimitName returns current_limit.name for a rule, which may be nil. An imported limit has the name from its
// configuration or none, as in envoyproxy/ratelimit. Any other rule defaults to its id.
func GetLimitName(r *rule.Rule) string {
	switch {
	case r == nil:
		return ""
	case r.Envoy != nil && r.Envoy.Name != "":
		return r.Envoy.Name
	case strings.HasPrefix(r.Description, descriptionPrefix):
		return ""
	}
	return r.ID
}

// ParseKey returns the API key in the value of an entry named key, which may be a whole Authorization header.
func ParseKey(value string) string { return cmp.Or(identity.ParseCredential(value), value) }

// IsKeyAlias reports whether an entry supplies the API key when no entry is named key.
func IsKeyAlias(name string) bool {
	return strings.EqualFold(name, "api_key") || strings.EqualFold(name, "x-api-key")
}

func isKeyEntry(name string) bool { return equalFoldASCII(name, rule.AttrKey) }

// equalFoldASCII is strings.EqualFold for an ASCII name: the length excludes runes such as the Kelvin sign.
func equalFoldASCII(text, name string) bool {
	return len(text) == len(name) && strings.EqualFold(text, name)
}

// Entries is one descriptor, of at most [MaxEntries]. An entry's key is its Name.
type Entries []rule.Attribute

// positionalName holds the attribute names for the entry at one index. The suffixes make [rule.IsCredential] true.
type positionalName struct{ plain, apiKey, secret string }

var positionalNames = func() (names [MaxEntries]positionalName) {
	for i := range names {
		plain := reservedPrefix + strconv.Itoa(i+1)
		names[i] = positionalName{plain: plain, apiKey: plain + ".api_key", secret: plain + ".secret"}
	}
	return names
}()

// getAttributeName returns the attribute that holds entry i exactly as it was sent. That is the entry's key, or a
// positional name if the key is repeated, invalid, or a built-in attribute, whose value is normalized. An entry
// named key has no verbatim copy: its attribute is [rule.AttrKey].
func (entries Entries) getAttributeName(i int) string {
	key := entries[i].Name
	if isKeyEntry(key) {
		return rule.AttrKey
	}
	if slices.ContainsFunc(rule.BuiltinAttributes, func(name string) bool { return equalFoldASCII(key, name) }) {
		return positionalNames[i].plain // no other built-in attribute is a credential
	}
	isRepeated := slices.ContainsFunc(entries[:i], func(earlier rule.Attribute) bool { return earlier.Name == key })
	switch {
	case !isRepeated && isValidCustomName(key):
		return key
	case IsKeyAlias(key):
		return positionalNames[i].apiKey
	case rule.IsCredential(key):
		return positionalNames[i].secret
	}
	return positionalNames[i].plain
}

func isValidCustomName(key string) bool {
	return key != "" && len(key) <= rule.MaxNameBytes && !strings.HasPrefix(key, reservedPrefix) &&
		strings.TrimSpace(key) == key && utf8.ValidString(key) && !strings.ContainsFunc(key, unicode.IsControl)
}

// AppendAttributes appends the custom attributes of every entry that is not named key.
func (entries Entries) AppendAttributes(attributes []rule.Attribute) []rule.Attribute {
	for i, entry := range entries {
		name := entries.getAttributeName(i)
		value := cmp.Or(entry.Value, EmptyValue)
		if name != rule.AttrKey {
			attributes = append(attributes, rule.Attribute{Name: name, Value: value})
		}
		if name == positionalNames[i].secret { // stored rules may match the entry by its plain name
			attributes = append(attributes, rule.Attribute{Name: positionalNames[i].plain, Value: value})
		}
	}
	return attributes
}

// AppendKeys appends the value of [KeysAttribute]. A comma or a backslash in a key is escaped with a backslash.
func (entries Entries) AppendKeys(text []byte) []byte {
	for i, entry := range entries {
		if i > 0 {
			text = append(text, ',')
		}
		for _, c := range []byte(entry.Name) {
			if c == ',' || c == '\\' {
				text = append(text, '\\')
			}
			text = append(text, c)
		}
	}
	return text
}
