package web

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAbbreviateChange_ShowsEveryDifference(t *testing.T) {
	items := make([]string, 5000)
	for i := range items {
		items[i] = fmt.Sprintf(`"tenant-%d"`, i)
	}
	list := strings.Join(items, ",")
	longText := strings.Repeat("é", 500)
	for _, c := range []struct {
		name, before, after           string
		expectedBefore, expectedAfter []string
	}{
		{"two distant items", list, strings.NewReplacer("tenant-2000", "first", "tenant-4900", "second").Replace(list),
			[]string{"tenant-2000", "tenant-4900"}, []string{"first", "1,999 unchanged", "second"}},
		{"appended item", list, list + `,"new"`, nil, []string{"new"}},
		{"reordered items", list + ",a,b", list + ",b,a", []string{"a,b"}, []string{"b,a"}},
		{"end of a text", longText + "old", longText + "new", []string{"éold"}, []string{"énew"}},
	} {
		before, after := abbreviateChange(c.before, c.after)
		for actual, expected := range map[string][]string{before: c.expectedBefore, after: c.expectedAfter} {
			isMissing := func(text string) bool { return !strings.Contains(actual, text) }
			if before == after || slices.ContainsFunc(expected, isMissing) || len(actual) > maxTextBytes+len("…") || !utf8.ValidString(actual) {
				t.Errorf("%s: text = %q, expected a short valid text with %q", c.name, actual, expected)
			}
		}
	}
}
