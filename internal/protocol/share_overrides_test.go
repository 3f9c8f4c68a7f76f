package protocol

import (
	"encoding/json/v2"
	"slices"
	"testing"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/rule"
)

func TestReuseOverrides_SharesOnlyEqualOnes(t *testing.T) {
	known := rule.Override{Match: rule.Match{"tenant": {"a"}}, Limit: 1, Reason: "launch"}
	changed := known
	changed.Limit = 2
	expected := []rule.PackedOverride{known.Pack(), changed.Pack()}
	text, err := json.Marshal(expected)
	var actual rule.OverrideList
	if err == nil {
		err = json.Unmarshal(text, &actual, ReuseOverrides(&rule.Set{Rules: []rule.Rule{rule.Rule{}.WithOverrides(expected[:1])}}))
	}
	if err != nil || !slices.Equal(actual.ToSlice(), expected) {
		t.Fatalf("decoded %q with error %v, expected %q", actual.ToSlice(), err, expected)
	}
	if actual, expected := unsafe.StringData(actual.Get(0).Unpack().Reason), unsafe.StringData(expected[0].Unpack().Reason); actual != expected {
		t.Errorf("the known override is at %p, expected %p", actual, expected)
	}
}

func TestShareOverrides_KeepsContent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		previous, _ := roundTripUpdate(t, nil, drawSet(t))
		expected := drawSet(t)
		actual, _ := roundTripUpdate(t, nil, expected)
		ShareOverrides(actual, previous)
		if !slices.EqualFunc(actual.Rules, expected.Rules, rule.Rule.Equal) {
			t.Fatalf("Rules = %+v, expected %+v", actual.Rules, expected.Rules)
		}
	})
}
