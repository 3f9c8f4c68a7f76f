package ruleset

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/rule"
)

func newTenantOverride(tenant string, limit int64) rule.PackedOverride {
	return rule.Override{Match: rule.Match{"tenant": {tenant}}, Limit: limit}.Pack()
}

// newLargeRule returns a rule with overrides for the tenants t0, t1 and so on.
func newLargeRule(overrideCount int) rule.Rule {
	list := make([]rule.PackedOverride, overrideCount)
	for i := range list {
		list[i] = newTenantOverride(fmt.Sprint("t", i), 5)
	}
	return rule.Rule{ID: "r", Scope: rule.ScopeTenant, Limit: 10, Window: "1m"}.WithOverrides(list)
}

// spliceOverrides removes the override at removedIndex, unless that is -1, and inserts added before insertionIndex.
func spliceOverrides(r rule.Rule, removedIndex, insertionIndex int, added ...rule.PackedOverride) rule.Rule {
	var removedIndexes []int
	if removedIndex >= 0 {
		removedIndexes = []int{removedIndex}
	}
	insertionIndexes := slices.Repeat([]int{insertionIndex}, len(added))
	return r.WithOverrideList(r.GetOverrideList().Splice(removedIndexes, insertionIndexes, func(i int) rule.PackedOverride { return added[i] }))
}

// editRandomly adds, changes, moves or removes one override with a match from overlappingMatches, or removes another.
func editRandomly(random *rand.Rand, r rule.Rule) rule.Rule {
	list := r.ListOverrides()
	index := []int{0, 1, len(list) / 2, len(list), random.IntN(len(list))}[random.IntN(5)]
	override := rule.Override{Match: overlappingMatches[random.IntN(len(overlappingMatches))], Limit: random.Int64N(20)}
	if random.IntN(5) == 0 {
		override.Expires = testNow
	}
	key := override.Pack().GetMatchKey()
	existingIndex := slices.IndexFunc(list, func(other rule.PackedOverride) bool { return other.GetMatchKey() == key })
	switch choice := random.IntN(6); {
	case choice == 0:
		return spliceOverrides(r, existingIndex, 0)
	case choice == 1 && existingIndex >= 0:
		return spliceOverrides(r, existingIndex, index, list[existingIndex])
	case choice < 4:
		return spliceOverrides(r, random.IntN(len(list)), 0)
	}
	return spliceOverrides(r, existingIndex, index, override.Pack())
}

func TestDerive_EditedTableEqualsFreshOne(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	compiler := &Compiler{Specs: &SpecRegistry{}}
	source := newLargeRule(minBaseLength + 100)
	edited := compileOne(t, compiler, source, NewEmptySet())
	const stepCount = 120
	deltaCount := 0
	for step := range stepCount {
		for range 1 + random.IntN(2) {
			source = editRandomly(random, source)
		}
		edited = compileOne(t, compiler, source, edited)
		actual, expected := edited.Rules[0], compileOne(t, compiler, source, NewEmptySet()).Rules[0]
		if !slices.Equal(describeSelections(actual), describeSelections(expected)) || !actual.Config.Equal(*expected.Config) {
			t.Fatalf("step %d: selections = %q, expected %q", step, describeSelections(actual), describeSelections(expected))
		}
		for position := range source.CountOverrides() {
			if actual, expected := actual.overrides.getVariantAt(position), expected.overrides.getVariantAt(position); actual.Limit != expected.Limit {
				t.Fatalf("step %d: the limit at %d = %d, expected %d", step, position, actual.Limit, expected.Limit)
			}
		}
		actualSpecs, expectedSpecs := map[*Spec]bool{}, map[*Spec]bool{}
		actual.addSpecsTo(actualSpecs)
		expected.addSpecsTo(expectedSpecs)
		if !maps.Equal(actualSpecs, expectedSpecs) {
			t.Fatalf("step %d: specs = %v, expected %v", step, actualSpecs, expectedSpecs)
		}
		if actual.overrides.delta.index != nil {
			deltaCount++
		}
	}
	if deltaCount < stepCount/2 || deltaCount > stepCount-3 {
		t.Errorf("%d of %d tables had a delta, expected most of them, and at least 3 new bases", deltaCount, stepCount)
	}
}

func TestRecordEdits_LinksSpecsOfLargeRule(t *testing.T) {
	compiler := &Compiler{Specs: &SpecRegistry{}}
	source := spliceOverrides(newLargeRule(minBaseLength), 9, 9, newTenantOverride("t9", 7))
	previous := compileOne(t, compiler, source, NewEmptySet())
	for _, step := range []struct {
		added    []rule.PackedOverride
		expected int64
	}{{[]rule.PackedOverride{newTenantOverride("t9", 8)}, 8}, {nil, source.Limit}} {
		old := previous.Rules[0].overrides.getVariantAt(9).Subcounters[0]
		source = spliceOverrides(source, 9, 9, step.added...)
		next := compileOne(t, compiler, source, previous)
		next.RecordEdits(previous, 0)
		if actual := old.GetLatest().Amount; actual != step.expected {
			t.Errorf("the successor of limit %d has limit %d, expected %d", old.Amount, actual, step.expected)
		}
		previous = next
	}
}

// editCycle adds, changes and removes overrides all over a rule, one per call of applyNext.
type editCycle struct {
	compiler Compiler
	source   rule.Rule
	set      *Set
	step     int
}

func newEditCycle(tb testing.TB, overrideCount int) *editCycle {
	c := &editCycle{compiler: Compiler{Specs: &SpecRegistry{}}, source: newLargeRule(overrideCount)}
	c.set = compileOne(tb, &c.compiler, c.source, NewEmptySet())
	return c
}

func (c *editCycle) applyNext(tb testing.TB) {
	c.step++
	index := c.step * 7919 % c.source.CountOverrides()
	added := newTenantOverride(fmt.Sprint("added", c.step), int64(100+c.step%50))
	switch c.step % 3 {
	case 0:
		c.source = spliceOverrides(c.source, index, 0)
	case 1:
		c.source = spliceOverrides(c.source, -1, index, added)
	default:
		c.source = spliceOverrides(c.source, index, index, added)
	}
	previous := c.set
	c.set = compileOne(tb, &c.compiler, c.source, previous)
	c.set.RecordEdits(previous, 0)
}

func TestCompile_OneEditCopiesNoList(t *testing.T) {
	const overrideCount, editCount = 100_000, 6
	const maxBytes = 2 * overrideCount // less than a list of int32
	cycle := newEditCycle(t, overrideCount)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range editCount {
		cycle.applyNext(t)
	}
	runtime.ReadMemStats(&after)
	if actual := (after.TotalAlloc - before.TotalAlloc) / editCount; actual > maxBytes {
		t.Errorf("an edit of %d overrides allocated %d bytes, expected at most %d", overrideCount, actual, maxBytes)
	}
}

// startLookups returns a function that looks up the next of 1,000 tenants.
func startLookups(r *Rule) func() {
	subjects := make([]rule.Subject, 1000)
	for i := range subjects {
		subjects[i].Tenant = fmt.Sprint("t", i)
		subjects[i].Prepare(&testSecret, nil)
	}
	var selector Selector
	callCount := 0
	return func() {
		callCount++
		selector.SelectVariant(r, &subjects[callCount%len(subjects)], algorithm.Micros(0))
	}
}

func TestSelectVariant_DeltaAllocatesNothing(t *testing.T) {
	cycle := newEditCycle(t, minBaseLength)
	wildcard := rule.Override{Match: rule.Match{"tenant": {"t*"}}, Limit: 1, Expires: testNow}.Pack()
	set := compileOne(t, &cycle.compiler, spliceOverrides(cycle.source, 3, 500, wildcard), cycle.set)
	if allocations := testing.AllocsPerRun(1000, startLookups(set.Rules[0])); allocations != 0 {
		t.Errorf("allocations = %v, expected 0", allocations)
	}
}

// BenchmarkCompile_OneEdit includes the rebuilds of the base, given enough iterations: -benchtime 10000x.
func BenchmarkCompile_OneEdit(b *testing.B) {
	for _, overrideCount := range []int{1000, 10_000, 100_000, 990_000} {
		b.Run(fmt.Sprint(overrideCount, " overrides"), func(b *testing.B) {
			cycle := newEditCycle(b, overrideCount)
			b.ReportAllocs()
			for b.Loop() {
				cycle.applyNext(b)
			}
		})
	}
}

func BenchmarkSelectVariant(b *testing.B) {
	for _, editCount := range []int{0, 1, 200} {
		b.Run(fmt.Sprint("100000 overrides, ", editCount, " edits"), func(b *testing.B) {
			cycle := newEditCycle(b, 100_000)
			for range editCount {
				cycle.applyNext(b)
			}
			lookUpNext := startLookups(cycle.set.Rules[0])
			for b.Loop() {
				lookUpNext()
			}
		})
	}
}
