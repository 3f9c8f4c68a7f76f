package ruleset

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/rule"
)

var (
	testSecret = rule.SecretFrom("tests")
	testNow    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
)

func compileOne(t rapid.TB, compiler *Compiler, source rule.Rule, previous *Set) *Set {
	set, err := compiler.Compile(rule.Set{Secret: testSecret, Rules: []rule.Rule{source}}, previous)
	if err != nil {
		t.Fatalf("Compile: %v", err)
	}
	return set
}

// overlappingMatches match the subjects of describeSelections. The key is not normalized.
var overlappingMatches = []rule.Match{
	{"tenant": {"a"}}, {"tenant": {"b"}}, {"tenant": {"b", "c"}}, {"tenant": {"*"}}, {"user": {"Pat"}},
	{"key": {"k"}}, {"endpoint": {"/Search"}}, {"tenant": {"a"}, "endpoint": {"/s*"}},
}

// drawRule returns rules that often differ only in some overrides.
func drawRule(t *rapid.T) rule.Rule {
	drawRarely := func(label string) bool { return rapid.IntRange(0, 5).Draw(t, label) == 5 }
	r := rule.Rule{ID: "r", Scope: rule.ScopeTenant, Limit: 10, Burst: 5, Window: "1m", CaseSensitive: drawRarely("case_sensitive")}
	if drawRarely("has_other_limit") {
		r.Limit = 2
	}
	if drawRarely("is_abuse") {
		r.Purpose = rule.Abuse
	}
	var list []rule.PackedOverride
	for _, index := range rapid.SliceOfDistinct(rapid.IntRange(0, len(overlappingMatches)-1), rapid.ID).Draw(t, "matches") {
		override := rule.Override{Match: overlappingMatches[index], Limit: int64(index)}
		if drawRarely("has_expired") {
			override.Expires = testNow
		}
		list = append(list, override.Pack())
	}
	return r.WithOverrides(list)
}

// describeSelections returns the override and the variant that r selects for each of a fixed set of subjects.
func describeSelections(r *Rule) (selections []string) {
	now := algorithm.Micros(testNow.UnixMicro())
	var selector Selector
	for _, subject := range []rule.Subject{
		{Tenant: "a"}, {Tenant: "b"}, {Tenant: "c"}, {User: "pat"}, {Key: "k"}, {Endpoint: "/search"}, {Tenant: "a", Endpoint: "/Search"},
		{Tenant: "a", Endpoint: "/x/../search"}, {Tenant: "t0"}, {Tenant: "t1"}, {Tenant: "t2000"},
	} {
		subject.Prepare(&testSecret, nil)
		variant := selector.SelectVariant(r, &subject, now)
		override, _ := selector.FindOverride(r, &subject, now)
		selections = append(selections, fmt.Sprint(override, variant.Limit, variant.Capacity, variant.bucketSalt, variant.Subcounters))
	}
	return selections
}

func TestCompile_EditedOverridesEqualFreshOnes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		compiler := &Compiler{Specs: &SpecRegistry{}}
		edited := NewEmptySet()
		for range 6 {
			source := drawRule(t)
			edited = compileOne(t, compiler, source, edited)
			fresh := compileOne(t, compiler, source, NewEmptySet())
			if actual, expected := describeSelections(edited.Rules[0]), describeSelections(fresh.Rules[0]); !slices.Equal(actual, expected) {
				t.Fatalf("selections = %q, expected %q", actual, expected)
			}
			if actual, expected := edited.Rules[0].Config, fresh.Rules[0].Config; !actual.Equal(*expected) {
				t.Fatalf("Config = %+v, expected %+v", actual, expected)
			}
		}
	})
}
