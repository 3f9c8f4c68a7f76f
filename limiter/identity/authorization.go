package identity

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// ParseCredential returns the credential in the value of an Authorization header, or "" unless its scheme is
// Bearer, Basic, Token or ApiKey, in any letter case. Spellings that servers accept as equal give the same result.
func ParseCredential(authorization string) string {
	scheme, credential := splitAuthorization(authorization)
	switch {
	case strings.EqualFold(scheme, "Bearer"), strings.EqualFold(scheme, "ApiKey"):
		return credential
	case strings.EqualFold(scheme, "Basic"):
		return normalizeBasic(credential)
	case strings.EqualFold(scheme, "Token"):
		return unwrapTokenParameter(credential)
	}
	return ""
}

// ParseBearerToken returns the token in the value of an Authorization header, or "" for another scheme.
func ParseBearerToken(authorization string) string {
	if scheme, token := splitAuthorization(authorization); strings.EqualFold(scheme, "Bearer") {
		return token
	}
	return ""
}

func splitAuthorization(authorization string) (scheme, credential string) {
	for i := range len(authorization) {
		if authorization[i] <= ' ' {
			return authorization[:i], strings.TrimSpace(authorization[i:])
		}
	}
	return authorization, ""
}

// unwrapTokenParameter returns abc for `token="abc", nonce="1"`, the form that Rails uses, and any other form unchanged.
func unwrapTokenParameter(credential string) string {
	token, isParameter := strings.CutPrefix(credential, "token=")
	if !isParameter {
		return credential
	}
	if end := strings.IndexAny(token, ",;\t"); end >= 0 {
		token = token[:end]
	}
	return strings.Trim(token, `" `)
}

// normalizeBasic returns the standard base64 of a user and password. Some services put a plain key after Basic,
// and that is returned unchanged.
func normalizeBasic(credential string) string {
	if isCanonicalBase64(credential) {
		return credential
	}
	if decoded := decodeLenientBase64(credential); bytes.ContainsRune(decoded, ':') {
		return base64.StdEncoding.EncodeToString(decoded)
	}
	return credential
}

func parseBasicUser(authorization string) string {
	scheme, credential := splitAuthorization(authorization)
	if !strings.EqualFold(scheme, "Basic") {
		return ""
	}
	user, _, _ := bytes.Cut(decodeLenientBase64(credential), []byte(":"))
	return string(user)
}

const base64Alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

// isCanonicalBase64 reports, without allocating, whether text is what the standard encoder writes.
func isCanonicalBase64(text string) bool {
	digits := strings.TrimRight(text, "=")
	padding := len(text) - len(digits)
	if digits == "" || len(text)%4 != 0 || padding > 2 || strings.TrimLeft(digits, base64Alphabet) != "" {
		return false
	}
	// Each padding character leaves two bits of the last digit unused, and they must be zero.
	lastDigit := strings.IndexByte(base64Alphabet, digits[len(digits)-1])
	return lastDigit%(1<<(2*padding)) == 0
}

// decodeLenientBase64 decodes as Node.js and Ruby do: it skips unknown characters, ends at any padding,
// and ignores unused bits. Like Node.js it also accepts the URL alphabet.
func decodeLenientBase64(text string) []byte {
	text, _, _ = strings.Cut(text, "=")
	digits := strings.Map(func(r rune) rune {
		switch {
		case r == '-':
			return '+'
		case r == '_':
			return '/'
		case strings.ContainsRune(base64Alphabet, r):
			return r
		}
		return -1
	}, text)
	decoded, _ := base64.RawStdEncoding.DecodeString(digits) // on a stray last digit it returns the bytes before it
	return decoded
}
