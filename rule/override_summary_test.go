package rule

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/internal/chunklist"
)

func TestFindBlocks_EqualScan(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	kinds := []Override{{}, {Expires: now.Add(time.Millisecond)}, {Expires: now}, {Limit: 5}}
	const blockKindCount = 2
	rapid.Check(t, func(t *rapid.T) {
		var overrides []PackedOverride
		var areBlocks []bool
		ignoredIndexes := []int{-1}
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, len(kinds)-1), 0, 4).Draw(t, "kinds") {
			count := rapid.SampledFrom([]int{1, 1024, 1500}).Draw(t, "count")
			ignoredIndexes = append(ignoredIndexes, len(overrides), len(overrides)+count-1)
			overrides = append(overrides, slices.Repeat([]PackedOverride{kinds[kind].Pack()}, count)...)
			areBlocks = append(areBlocks, slices.Repeat([]bool{kind < blockKindCount}, count)...)
		}
		ignoredIndex := rapid.SampledFrom(ignoredIndexes).Draw(t, "ignored_index")
		expectedFirst, expectedLast := len(overrides), -1
		for i, isBlock := range areBlocks {
			if i != ignoredIndex && isBlock {
				expectedLast = i
			} else if i != ignoredIndex {
				expectedFirst = min(expectedFirst, i)
			}
		}
		list := chunklist.New(overrides)
		if first, last := FindFirstNonBlock(list, ignoredIndex, now), FindLastBlock(list, ignoredIndex, now); first != expectedFirst || last != expectedLast {
			t.Fatalf("FindFirstNonBlock = %d and FindLastBlock = %d, expected %d and %d", first, last, expectedFirst, expectedLast)
		}
	})
}

func TestOverrideAttributes_FollowEdits(t *testing.T) {
	overrides := slices.Repeat([]PackedOverride{Override{Match: Match{"tenant": {"a"}}}.Pack()}, 3000)
	overrides[2000] = Override{Match: Match{"model": {"large"}}}.Pack()
	before := Rule{}.WithOverrides(overrides)
	after := before.WithOverrideList(before.GetOverrideList().Splice([]int{2000}, nil, nil))
	for _, test := range []struct {
		rule     Rule
		expected []string
	}{{before, []string{"model", "tenant"}}, {after, []string{"tenant"}}} {
		if actual := slices.Compact(slices.Sorted(test.rule.OverrideAttributes())); !slices.Equal(actual, test.expected) {
			t.Errorf("OverrideAttributes = %q, expected %q", actual, test.expected)
		}
	}
}
