package rule

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// caseFolder is stateless, and so safe for concurrent use.
var caseFolder = cases.Fold()

// blankAccount replaces a name that is only white space, which would otherwise count as absent and skip the rule.
const blankAccount = " "

// appendFoldedAccount appends name after NFKC normalization and case folding. It allocates only if name is not ASCII.
func appendFoldedAccount(out []byte, name string) []byte {
	if strings.ContainsFunc(name, func(r rune) bool { return r >= utf8.RuneSelf }) {
		// Case folding can produce text that is no longer in NFKC.
		return norm.NFKC.AppendString(out, caseFolder.String(norm.NFKC.String(name)))
	}
	for _, c := range []byte(name) {
		out = append(out, toLowerASCII(c))
	}
	return out
}

// FoldAccount returns a user's name as rules with the purpose [Abuse] compare it.
func FoldAccount(name string) string { return string(appendFoldedAccount(nil, trimAccount(name))) }

func trimAccount(name string) string {
	if name == "" {
		return ""
	}
	return cmp.Or(strings.TrimSpace(name), blankAccount)
}

// compileAccountGlob folds the literals of a pattern separately, because NFKC turns some characters into "*".
func compileAccountGlob(pattern string) glob {
	g := compileGlob(trimAccount(pattern))
	for i, literal := range g {
		g[i] = string(appendFoldedAccount(nil, literal))
	}
	return g
}

// getAccount returns s.User as abuse rules compare it.
func (s *Subject) getAccount() string {
	if s.account == "" {
		s.account = s.retain(appendFoldedAccount(s.buffer, trimAccount(s.User)))
	}
	return s.account
}
