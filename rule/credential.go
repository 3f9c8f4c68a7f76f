package rule

import "slices"

// credentialSuffixes are the endings, in lower case and without separators, of the attribute names under which
// gateways forward a secret. "key" alone is not one: Envoy's generic_key and names such as cache_key hold none.
var credentialSuffixes = []string{
	"apikey", "accesskey", "secretkey", "privatekey", "sessionkey", "subscriptionkey",
	"token", "jwt", "bearer", "authorization", "credential", "credentials",
	"secret", "password", "passwd", "passphrase",
	"cookie", "cookies", "session", "sessionid", "sessid",
}

// IsCredential reports whether the values of an attribute are secrets: it is [AttrKey], or its name ends like a
// credential's (api_key, X-Auth-Token, jwt, session_id). Such values are stored and shown only as fingerprints.
// It does not allocate.
func IsCredential(attribute string) bool {
	return attribute == AttrKey || slices.ContainsFunc(credentialSuffixes, func(suffix string) bool {
		return hasFoldedSuffix(attribute, suffix)
	})
}

// hasFoldedSuffix reports whether name ends in the lower-case suffix, ignoring ASCII case and separators.
func hasFoldedSuffix(name, suffix string) bool {
	unmatched := len(suffix)
	for i := len(name) - 1; i >= 0 && unmatched > 0; i-- {
		switch c := name[i]; {
		case c == '-' || c == '_' || c == '.':
		case toLowerASCII(c) == suffix[unmatched-1]:
			unmatched--
		default:
			return false
		}
	}
	return unmatched == 0
}

func toLowerASCII(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + ('a' - 'A')
	}
	return c
}
