package ruleform

import (
	"regexp"
	"strings"

	"github.com/weir-limiter/weir/rule"
)

// Fingerprinter returns the fingerprint of an API key, which is safe to display.
type Fingerprinter func(key string) string

// paddedKey matches one key that ends in base64 padding, which the syntax of a match allows only in quotes.
var paddedKey = regexp.MustCompile(`^[^\s",=]+=+$`)

// MaskEllipsis separates the two visible ends of a key in the output of [rule.MaskKey].
const MaskEllipsis = "…"

// IsRedactedKey reports whether text is empty, masked or a fingerprint, even an incomplete one. Fingerprinting such
// text would yield a valid fingerprint of a key that nobody has.
func IsRedactedKey(text string) bool {
	return text == "" || strings.HasPrefix(text, rule.FingerprintPrefix) || strings.Contains(text, MaskEllipsis)
}

// redactKey returns the fingerprint of key. Text that is already redacted, or is a pattern, is returned unchanged
// so that validation can report it.
func (fingerprint Fingerprinter) redactKey(key string) string {
	if IsRedactedKey(key) || strings.Contains(key, "*") {
		return key
	}
	return fingerprint(key)
}

// RedactMatch replaces the API keys and other credentials in a one-line match with their fingerprints.
func (fingerprint Fingerprinter) RedactMatch(text string) string {
	conditions := splitUnquoted(text, ';')
	for i, condition := range conditions {
		if name, list, found := strings.Cut(condition, "="); found && rule.IsCredential(strings.TrimSpace(name)) {
			conditions[i] = name + "=" + fingerprint.redactList(list)
		}
	}
	return strings.Join(conditions, ";")
}

func (fingerprint Fingerprinter) redactList(text string) string {
	if key := strings.TrimSpace(text); paddedKey.MatchString(key) {
		return fingerprint.redactKey(key)
	}
	keys, err := parseList(text)
	if err != nil {
		return text
	}
	for i, key := range keys {
		keys[i] = fingerprint.redactKey(key)
	}
	return formatList(keys)
}

// RedactKeys replaces the API keys and other credentials in f with their fingerprints, so that a redisplayed form contains no secret.
func (f Form) RedactKeys(fingerprint Fingerprinter) {
	attributes := f.Values["match.left"]
	values := f.Values["match.right"]
	for i := range min(len(attributes), len(values)) {
		if rule.IsCredential(strings.TrimSpace(attributes[i])) {
			values[i] = fingerprint.redactList(values[i])
		}
	}
	for _, list := range []string{"except.left", "costs.left", "priorities.left"} {
		for i, text := range f.Values[list] {
			f.Values[list][i] = fingerprint.RedactMatch(text)
		}
	}
	if rule.IsCredential(strings.TrimSpace(f.Get("share.by"))) {
		for i, text := range f.Values["share.weights.left"] {
			f.Values["share.weights.left"][i] = fingerprint.redactList(text)
		}
	}
}
