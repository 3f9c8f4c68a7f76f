package rule

import (
	"regexp"
	"strings"
	"testing"
)

func FuzzValidateNamespace_EqualsSchemaPattern(f *testing.F) {
	for c := range 256 {
		f.Add(string([]byte{byte(c)}))
		f.Add(string([]byte{'a', byte(c)}))
	}
	for length := range 70 {
		f.Add(strings.Repeat("a", length))
	}
	pattern := regexp.MustCompile(namespaceSyntax)
	f.Fuzz(func(t *testing.T, name string) {
		if actual, expected := ValidateNamespace(name) == nil, pattern.MatchString(name); actual != expected {
			t.Errorf("%q is valid = %t, expected %t", name, actual, expected)
		}
	})
}
