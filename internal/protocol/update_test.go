package protocol

import (
	"bytes"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/rule"
)

func newTenantRule(id string, limit int64) rule.Rule {
	return rule.Rule{ID: id, Scope: rule.ScopeTenant, Limit: limit, Window: "1h"}
}

func newOverride(tenant int, limit int64) rule.Override {
	return rule.Override{Match: rule.Match{"tenant": {"t" + strconv.Itoa(tenant)}}, Limit: limit}
}

// roundTripUpdate encodes, decodes and applies the update from before to after. It returns the result and the encoded size.
func roundTripUpdate(t rapid.TB, before, after *rule.Set) (*rule.Set, int) {
	t.Helper()
	encoded, err := json.Marshal(ServerMessage{Update: NewRuleUpdate(before, after)})
	if err != nil {
		t.Fatal(err)
	}
	var message ServerMessage
	if err := jsonv2.UnmarshalRead(bytes.NewReader(encoded), &message, streamingOptions); err != nil {
		t.Fatal(err)
	}
	actual, err := message.Update.Apply(before)
	if err != nil {
		t.Fatal(err)
	}
	if actual.Revision != after.Revision || actual.Secret != after.Secret || !slices.EqualFunc(actual.Rules, after.Rules, rule.Rule.Equal) {
		t.Fatalf("the update %.2000s yields rules other than the expected ones", encoded)
	}
	return actual, len(encoded)
}

func drawSet(t *rapid.T) *rule.Set {
	set := &rule.Set{Revision: rapid.Int64Range(0, 3).Draw(t, "revision"), Generations: map[string]int64{}}
	distinct := rapid.SliceOfDistinct(rapid.IntRange(0, 7), rapid.ID)
	for _, id := range distinct.Draw(t, "ids") {
		r := newTenantRule(fmt.Sprint("r", id), rapid.Int64Range(1, 2).Draw(t, "limit"))
		for _, tenant := range distinct.Draw(t, "tenants") {
			r.Overrides = append(r.Overrides, newOverride(tenant, rapid.Int64Range(1, 2).Draw(t, "override")))
		}
		set.Rules = append(set.Rules, r)
		set.Generations[r.ID] = rapid.Int64Range(1, 2).Draw(t, "generation")
	}
	return set
}

func TestRuleUpdate_TransformsAnySet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before := drawSet(t)
		after := drawSet(t)
		base, _ := roundTripUpdate(t, nil, before)
		if actual, _ := roundTripUpdate(t, base, after); !maps.Equal(actual.Generations, after.Generations) {
			t.Fatalf("Generations = %v, expected %v", actual.Generations, after.Generations)
		}
		if !slices.EqualFunc(base.Rules, before.Rules, rule.Rule.Equal) {
			t.Fatal("Apply modified its base set")
		}
	})
}

func TestNewRuleUpdate_SingleChangeIsSmall(t *testing.T) {
	before := &rule.Set{Revision: 1}
	for i := range 1000 {
		before.Rules = append(before.Rules, newTenantRule(fmt.Sprint("r", i), 10))
	}
	for i := range 100_000 {
		before.Rules[500].Overrides = append(before.Rules[500].Overrides, newOverride(i, 20))
	}
	for name, change := range map[string]func(r *rule.Rule){
		"added":     func(r *rule.Rule) { r.Overrides = slices.Insert(r.Overrides, 0, newOverride(-1, 5)) },
		"removed":   func(r *rule.Rule) { r.Overrides = slices.Delete(r.Overrides, 70_000, 70_001) },
		"both ends": func(r *rule.Rule) { r.Overrides[3].Limit, r.Overrides[99_990].Limit = 1, 1 },
		"the limit": func(r *rule.Rule) { r.Limit++ },
	} {
		after := &rule.Set{Revision: 2, Rules: slices.Clone(before.Rules)}
		after.Rules[500].Overrides = slices.Clone(after.Rules[500].Overrides)
		change(&after.Rules[500])
		if _, size := roundTripUpdate(t, before, after); size > 600 {
			t.Errorf("%s: size = %d bytes, expected at most 600", name, size)
		}
	}
}

func TestApply_RejectsInvalidUpdate(t *testing.T) {
	base := &rule.Set{Revision: 4, Rules: []rule.Rule{newTenantRule("a", 1)}}
	const validRule = `"rule":{"id":"a","scope":"ip","limit":1,"window":"1s"}`
	for fields, expected := range map[string]string{
		`"base":3,"edits":[]`:                                                                          "base is revision 3",
		`"base":4,"edits":[{"keep":[0,2]}]`:                                                            "keeps range",
		`"base":4,"edits":[{"keep":[0,1]},{"keep":[0,1]}]`:                                             "duplicate rule",
		`"edits":[{"rule":{"limit":1,"colour":"red"}},{` + validRule + `}]`:                            "colour: unknown field",
		`"edits":[{` + validRule + `,"overrides":[{"add":[{"limit":1,"colour":"red"},{"limit":2}]}]}]`: "colour: unknown field",
		`"edits":[{"keep":{"a":[1]},"generation":1}]`:                                                  "keep",
		`"edits":{"a":[]}`: "no list of edits",
		`"edits":null`:     "no list of edits",
		`"base":4`:         "no list of edits",
	} {
		// The message is still decoded to its end.
		var message ServerMessage
		text := `{"update":{` + fields + `,"revision":5},"samples":7}`
		err := jsonv2.UnmarshalRead(strings.NewReader(text), &message, streamingOptions)
		if err != nil || message.Update.Revision != 5 || message.SampleLimit != 7 {
			t.Fatalf("%s: message = %+v, error = %v, expected revision 5 and 7 samples", text, message, err)
		}
		if _, err := message.Update.Apply(base); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%s: Apply error = %v, expected %q", fields, err, expected)
		}
	}
}

func TestRuleEdits_TruncatedMessageIsAnError(t *testing.T) {
	r := newTenantRule("a", 1)
	r.Overrides = []rule.Override{newOverride(1, 1), newOverride(2, 2)}
	encoded, err := json.Marshal(ServerMessage{Update: NewRuleUpdate(nil, &rule.Set{Rules: []rule.Rule{r, newTenantRule("b", 1)}})})
	if err != nil {
		t.Fatal(err)
	}
	for length := range len(encoded) {
		if jsonv2.UnmarshalRead(bytes.NewReader(encoded[:length]), new(ServerMessage), streamingOptions) == nil {
			t.Errorf("%s was decoded, expected an error", encoded[:length])
		}
	}
}

// BenchmarkRuleUpdate encodes, decodes and applies an update to 10,000 rules.
func BenchmarkRuleUpdate(b *testing.B) {
	before := &rule.Set{Revision: 1, Generations: map[string]int64{}}
	for i := range 10_000 {
		r := newTenantRule(fmt.Sprint("r", i), 10)
		r.Match = rule.Match{"endpoint": {fmt.Sprintf("/v1/service-%d/**", i)}}
		before.Rules = append(before.Rules, r)
		before.Generations[r.ID] = 1
	}
	after := &rule.Set{Revision: 2, Rules: slices.Clone(before.Rules), Generations: before.Generations}
	after.Rules[5000].Limit++
	for name, base := range map[string]*rule.Set{"full set": nil, "one rule": before} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var update RuleUpdate
				encoded, err := json.Marshal(NewRuleUpdate(base, after))
				if err == nil {
					err = jsonv2.UnmarshalRead(bytes.NewReader(encoded), &update, streamingOptions)
				}
				if err == nil {
					_, err = update.Apply(base)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
