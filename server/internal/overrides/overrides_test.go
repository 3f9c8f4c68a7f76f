package overrides_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/internal/overrides"
	"github.com/weir-limiter/weir/store"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// parseList parses entries of the form TENANT=LIMIT. The suffix ! marks a pinned override, and ~ an expired one.
func parseList(text string) (list []store.OverrideEntry) {
	for entry := range strings.FieldsSeq(text) {
		tenant, limit, _ := strings.Cut(strings.TrimRight(entry, "!~"), "=")
		override := rule.Override{Match: rule.Match{rule.AttrTenant: {tenant}}}
		override.Limit, _ = strconv.ParseInt(limit, 10, 64)
		if strings.Contains(entry, "~") {
			override.Expires = now
		}
		list = append(list, store.NewOverride(override, strings.Contains(entry, "!")).ToEntry())
	}
	return list
}

func formatList(list []store.OverrideEntry) string {
	var entries []string
	for _, stored := range list {
		override := stored.Unpack()
		entry := fmt.Sprintf("%s=%d", override.Match[rule.AttrTenant][0], override.Limit)
		if stored.Pinned {
			entry += "!"
		}
		if !override.Expires.IsZero() {
			entry += "~"
		}
		entries = append(entries, entry)
	}
	return strings.Join(entries, " ")
}

// writeEntry returns stored with entry at the index that findPlacement selects.
func writeEntry(findPlacement func(rule.OverrideList, store.OverrideEntry, int, time.Time) overrides.Placement, stored []store.OverrideEntry, entry store.OverrideEntry) []store.OverrideEntry {
	replacedIndex := slices.IndexFunc(stored, func(other store.OverrideEntry) bool { return other.GetMatchKey() == entry.GetMatchKey() })
	placement := findPlacement(chunklist.New(store.ExtractOverrides(stored)), entry, replacedIndex, now)
	return store.InsertEntry(stored, placement.Entry, placement.Index, replacedIndex)
}

func TestPut_Order(t *testing.T) {
	for name, test := range map[string]struct{ stored, added, expected string }{
		"grant precedes older grants":    {"a=5", "b=6", "b=6! a=5"},
		"grant follows blocks":           {"x=0! a=5 y=0 c=7", "b=6", "x=0! a=5 y=0 b=6! c=7"},
		"grant ignores an expired block": {"a=5 x=0!~", "b=6", "b=6! a=5 x=0!~"},
		"block precedes every grant":     {"x=0 a=5! y=0", "z=0", "x=0 z=0! a=5! y=0"},
		"block replaces the same match":  {"a=5 b=6", "b=0", "b=0! a=5"},
		"repeated block moves forward":   {"a=5! x=0!", "x=0", "x=0! a=5!"},
	} {
		if actual := formatList(writeEntry(overrides.Put, parseList(test.stored), parseList(test.added)[0])); actual != test.expected {
			t.Errorf("%s: overrides = %s, expected %s", name, actual, test.expected)
		}
	}
}

func TestUpdate_Order(t *testing.T) {
	for name, test := range map[string]struct{ stored, updated, expected string }{
		"grant keeps its index": {"a=5 b=6", "b=7", "a=5 b=7"},
		"grant becomes a block": {"a=5 b=6", "b=0", "b=0! a=5"},
		"block becomes a grant": {"x=0! y=0! a=5", "x=1!", "y=0! x=1! a=5"},
	} {
		if actual := formatList(writeEntry(overrides.Update, parseList(test.stored), parseList(test.updated)[0])); actual != test.expected {
			t.Errorf("%s: overrides = %s, expected %s", name, actual, test.expected)
		}
	}
}

func TestMergeList(t *testing.T) {
	for name, test := range map[string]struct{ stored, list, expected, expectedRetained string }{
		"unchanged file":              {"x=0! b=6! a=5", "a=5", "x=0! b=6! a=5", ""},
		"export":                      {"x=0! b=6! a=5", "x=0 b=6 a=5", "x=0! b=6! a=5", ""},
		"edited file":                 {"x=0! b=6! a=5", "c=7", "x=0! b=6! c=7", ""},
		"empty list":                  {"x=0! b=6! a=5", "", "", ""},
		"grant listed before a block": {"x=0!", "a=5 x=0", "x=0! a=5", ""},
		"grant with a block's match":  {"x=0! a=5", "a=5 x=9", "x=0! a=5", "x=0!"},
		"expired block is replaced":   {"x=0!~", "x=9", "x=9", ""},
		"pinned grant is replaced":    {"b=6!", "b=7", "b=7", ""},
		"listed block is removed":     {"x=0 a=5", "a=5", "a=5", ""},
		"new block outranks a grant":  {"b=6! a=5", "a=5 x=0", "a=5 x=0 b=6!", ""},
		"allow list keeps its order":  {"", "a=5 *=0", "a=5 *=0", ""},
	} {
		merged, retained := overrides.MergeList(parseList(test.stored), store.ExtractOverrides(parseList(test.list)), now)
		if formatList(merged) != test.expected || formatList(retained) != test.expectedRetained {
			t.Errorf("%s: MergeList = %q, %q; expected %q, %q", name, formatList(merged), formatList(retained), test.expected, test.expectedRetained)
		}
	}
}

func TestMergeDraft(t *testing.T) {
	for name, test := range map[string]struct{ base, draft, current, expected string }{
		"draft is unchanged":        {"a=5 b=6", "a=5 b=6", "x=0! b=6", "x=0! b=6"},
		"added to the draft":        {"a=5", "b=6! a=5", "a=5", "b=6! a=5"},
		"added to both":             {"a=5", "b=6! a=5", "x=0! c=7! a=5", "x=0! c=7! b=6! a=5"},
		"deleted from the draft":    {"a=5 b=6", "a=5", "a=5 b=6", "a=5"},
		"deleted from the original": {"x=0! a=5", "x=0! b=6! a=5", "a=5", "b=6! a=5"},
		"each side changed one":     {"a=5 b=6", "a=8 b=6", "a=5 b=9", "a=8 b=9"},
		"both changed one":          {"a=5", "a=8", "a=9", "a=8"},
		"blocked in the original":   {"a=5 b=6", "a=5 b=8", "b=0! a=5", "b=0! a=5"},
		"block deleted from draft":  {"x=0! a=5", "a=5", "x=0! a=5", "x=0! a=5"},
		"draft without a base":      {"", "y=0!", "a=5 *=0", "y=0! a=5 *=0"},
	} {
		merged := overrides.MergeDraft(store.ExtractOverrides(parseList(test.base)), parseList(test.draft), parseList(test.current), now)
		if actual := formatList(merged); actual != test.expected {
			t.Errorf("%s: overrides = %s, expected %s", name, actual, test.expected)
		}
	}
}

func TestRandomWrites_KeepPinnedBlocksFirst(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	newRandomList := func() (list []store.OverrideEntry) {
		for _, tenant := range random.Perm(8)[:1+random.IntN(4)] {
			list = append(list, parseList(fmt.Sprintf("t%d=%d", tenant, random.IntN(3)))...)
		}
		return list
	}
	var stored []store.OverrideEntry
	isBlocked := map[string]bool{}
	for step := range 5000 {
		list := newRandomList()
		switch random.IntN(3) {
		case 0:
			stored = writeEntry(overrides.Put, stored, list[0])
			isBlocked[list[0].GetMatchKey()] = list[0].Unpack().Limit == 0
		case 1:
			stored = overrides.MergeDraft(store.ExtractOverrides(newRandomList()), list, stored, now)
		case 2:
			stored, _ = overrides.MergeList(stored, store.ExtractOverrides(list), now)
			for _, repeated := range [][]store.OverrideEntry{list, stored} {
				if again, _ := overrides.MergeList(stored, store.ExtractOverrides(repeated), now); formatList(again) != formatList(stored) {
					t.Fatalf("step %d: applying %s gave %s, expected %s", step, formatList(repeated), formatList(again), formatList(stored))
				}
			}
		}
		firstGrant := slices.IndexFunc(append(slices.Clone(stored), parseList("end=1")...), func(o store.OverrideEntry) bool { return o.Unpack().Limit > 0 })
		for key, blocked := range isBlocked {
			if blocked && !slices.ContainsFunc(stored[:firstGrant], func(o store.OverrideEntry) bool { return o.GetMatchKey() == key }) {
				t.Fatalf("step %d: overrides = %s, expected block %q before the first grant", step, formatList(stored), key)
			}
		}
	}
}
