package rule

import (
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func generateOverride(text *rapid.Generator[string], number *rapid.Generator[int64]) *rapid.Generator[Override] {
	return rapid.Custom(func(t *rapid.T) Override {
		values := rapid.Map(rapid.SliceOfN(text, 0, 3), func(list []string) Values { return list })
		o := Override{
			Match: rapid.MapOfN(text, values, 0, 3).Draw(t, "match"),
			Limit: number.Draw(t, "limit"), Burst: number.Draw(t, "burst"), Reason: text.Draw(t, "reason"),
		}
		if rapid.Bool().Draw(t, "expires") {
			o.Expires = time.Unix(rapid.Int64Range(-1e10, 1e10).Draw(t, "seconds"), rapid.Int64Range(0, 1e9).Draw(t, "nanoseconds")).UTC()
		}
		return o
	})
}

// formatMinimalJSON spells each escape in one way, since encoders may choose between \b and \u0008.
func formatMinimalJSON(t *rapid.T, value any) string {
	encoded, err := json.Marshal(value)
	text := jsontext.Value(encoded)
	if err := errors.Join(err, text.Format()); err != nil {
		t.Fatalf("encoding %+v: %v", value, err)
	}
	return string(text)
}

func TestPackedOverride_EqualsOverride(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		expected := generateOverride(rapid.String(), rapid.Int64()).Draw(t, "override")
		packed := expected.Pack()
		if actual := packed.Unpack(); !actual.Equal(expected) {
			t.Fatalf("Unpack = %+v, expected %+v", actual, expected)
		}
		if actual, expected := slices.Collect(packed.Attributes()), slices.Sorted(maps.Keys(expected.Match)); !slices.Equal(actual, expected) {
			t.Fatalf("Attributes = %q, expected %q", actual, expected)
		}
		if actual, expected := formatMinimalJSON(t, packed), formatMinimalJSON(t, expected); actual != expected {
			t.Fatalf("JSON = %s, expected %s", actual, expected)
		}
	})
}

func TestGetMatchKey_IdentifiesMatchAsStringDoes(t *testing.T) {
	generator := generateOverride(rapid.SampledFrom([]string{"a", "b"}), rapid.Int64Range(0, 1))
	rapid.Check(t, func(t *rapid.T) {
		textByKey, keyByText := map[string]string{}, map[string]string{}
		for _, override := range rapid.SliceOfN(generator, 50, 50).Draw(t, "overrides") {
			key, text := override.Pack().GetMatchKey(), override.Match.String()
			if earlier, exists := textByKey[key]; exists && earlier != text {
				t.Fatalf("%q and %q have one key, expected two", earlier, text)
			}
			if earlier, exists := keyByText[text]; exists && earlier != key {
				t.Fatalf("%q has the keys %q and %q, expected one", text, earlier, key)
			}
			textByKey[key] = text
			keyByText[text] = key
		}
	})
}
