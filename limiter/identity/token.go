package identity

import "strings"

// TokenVerifier verifies bearer JWTs. Package jwks has the implementation.
type TokenVerifier interface {
	// Verify returns nil unless text is a valid token. It keeps no reference to text.
	Verify(text string) *Token
	// Issuer returns the claim iss of every valid token.
	Issuer() string
}

// Token is a verified JWT. It is shared between requests, so it must not be modified.
type Token struct {
	// Key is the result of [FormatTokenKey], or "" if the token has no subject.
	Key    string
	Claims []TokenClaim
}

// TokenClaim is a claim whose value is a string, a number or a boolean. A nested one is named parent.child.
type TokenClaim struct{ Name, Value string }

// FormatTokenKey returns the key of a subject's tokens. An issuer's URL has no fragment, so it is unambiguous.
func FormatTokenKey(issuer, subject string) string { return issuer + "#" + subject }

// findClaim returns the first claim with that name. t may be nil.
func (t *Token) findClaim(name string) string {
	if t == nil {
		return ""
	}
	for _, claim := range t.Claims {
		if claim.Name == name {
			return claim.Value
		}
	}
	return ""
}

// tokenMemo verifies a call's token once for all of its sources.
type tokenMemo struct {
	verifier TokenVerifier
	text     string
	token    *Token
}

func (m *tokenMemo) verifyToken(text string) *Token {
	if m.verifier != nil && text != m.text {
		m.text = text
		m.token = m.verifier.Verify(text)
	}
	return m.token
}

// resolveKey returns the key of a credential. One that only imitates a token's key gets a prefix,
// because it would otherwise spend that subject's quota.
func (m *tokenMemo) resolveKey(credential string) string {
	if m.verifier == nil || credential == "" {
		return credential
	}
	if token := m.verifyToken(credential); token != nil && token.Key != "" {
		return token.Key
	}
	if strings.Contains(credential, "#") && strings.Contains(credential, m.verifier.Issuer()) {
		return "unverified:" + credential
	}
	return credential
}
