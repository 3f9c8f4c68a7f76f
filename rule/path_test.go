package rule

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestInterpretPath_ListsDistinctInterpretations(t *testing.T) {
	for target, expected := range map[string][]string{
		"/Users/1":          {"/Users/1"},
		"//a/%62/?x=/..":    {"/a/b"},
		"/.well-known/a":    {"/.well-known/a"},
		"/a;v=1/b":          {"/a/b", "/a;v=1/b"},
		"/a%2fb":            {"/a/b", "/a%2Fb"},
		`/a\b`:              {"/a/b", `/a\b`},
		"/a%5Cb":            {`/a\b`, "/a/b"},
		"/a/..;/b":          {"/b", "/a/..;/b", "/a/../b"},
		"/a/b/../%2e%2e/c":  {"/c", "/a/b/c", "/a/../c", "/a/b/../../c"},
		"http://host/a/./b": {"/a/b", "/a/./b"},
	} {
		if actual, err := InterpretPath(target); err != nil || !slices.Equal(actual, expected) {
			t.Errorf("InterpretPath(%q) = %q, %v, expected %q", target, actual, err, expected)
		}
	}
}

func TestInterpretPath_TooAmbiguous(t *testing.T) {
	const atLimit = `/a;b/c%2Fd\e/../f`
	if _, err := InterpretPath(atLimit); err != nil {
		t.Errorf("InterpretPath(%q): %v, expected no error", atLimit, err)
	}
	if paths, err := InterpretPath(atLimit + "%5C"); err == nil {
		t.Errorf("InterpretPath(%q) = %q, expected an error", atLimit+"%5C", paths)
	}
}

func FuzzNormalizePath(f *testing.F) {
	for _, text := range []string{"/a/b", "//a/../%6fk/?x", "/%2e%2e/a%2F", "/a/.b/..", "/%zz%4", "a", `/a;b\c`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if text == "" {
			return
		}
		actual := NormalizePath(text)
		expected := path.Clean("/" + actual)
		if decoded, err := url.PathUnescape(text); err == nil && !strings.ContainsAny(text, "?#:") {
			expected = path.Clean("/" + decoded)
		}
		if actual != expected {
			t.Fatalf("NormalizePath(%q) = %q, expected %q", text, actual, expected)
		}
	})
}
