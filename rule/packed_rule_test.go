package rule

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"
)

// describeProcessing returns what each operation that accepts both forms of overrides makes of a decoded document.
func describeProcessing(rules []Rule, err error) string {
	if err == nil {
		rules, err = NormalizeAll(rules, &testSecret)
	}
	if err != nil {
		return err.Error()
	}
	var document any
	encoded, err := json.Marshal(rules)
	if err == nil {
		err = json.Unmarshal(encoded, &document) // ignores the order of fields
	}
	text := fmt.Sprint(document, err, CollectWarnings(rules), Diff(nil, rules))
	for i := range rules {
		text += fmt.Sprint(rules[i].Describe(), rules[i].ListOverrides(), rules[i].ListOverrides() == nil)
	}
	return text
}

func FuzzDecodePackedRules_EqualsDecodeRules(f *testing.F) {
	for _, overrides := range []string{
		`null`,
		`[]`,
		`[{"match":{"key":"k","method":["post","GET"]},"limit":5,"burst":2,"expires":"2031-01-31T18:00:00.12345+01:00","reason":"<a>"}]`,
		`[{"match":{"tenant":["a","b"]},"limit":1},{"match":{"tenant":["b","a"]},"limit":2}]`,
		`[{"match":{"tenat":" a"},"limit":0}]`,
		`[{"limit":-1,"expires":"1900-01-01"},{"match":{"ip":"x","tier":[]},"limit":1}]`,
		`[{"match":{"tenant":"a"}}]`,
	} {
		f.Add(overrides)
	}
	f.Fuzz(func(t *testing.T, overrides string) {
		document := []byte(`{"rules":[{"id":"r","scope":"tenant","limit":1,"window":"1m","overrides":` + overrides + `}]}`)
		actual := describeProcessing(DecodePackedRules(document))
		if expected := describeProcessing(DecodeRules(document)); actual != expected {
			t.Errorf("packed: %s\nexpected: %s", actual, expected)
		}
	})
}

func TestRule_OverridesFieldReplacesPackedOverrides(t *testing.T) {
	expected := Override{Match: Match{AttrTenant: {"b"}}, Limit: 2}
	r := Rule{}.WithOverrides([]PackedOverride{Override{Limit: 1}.Pack(), Override{Limit: 3}.Pack()})
	r.Overrides = []Override{expected}
	if actual := r.GetOverride(0); r.CountOverrides() != 1 || !reflect.DeepEqual(actual, expected) {
		t.Errorf("%d overrides, starting with %+v, expected only %+v", r.CountOverrides(), actual, expected)
	}
	if packed := r.WithOverrides([]PackedOverride{expected.Pack()}); !packed.Equal(r) || !r.Equal(packed) {
		t.Error("Equal = false for the two forms of one list, expected true")
	}
}
