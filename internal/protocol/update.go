package protocol

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/rule"
)

// RuleUpdate carries one revision: the full set, or a delta from the previous update on the same connection.
type RuleUpdate struct {
	Revision int64 `json:"revision"`
	// Base is the revision that the delta applies to, or nil for a full set.
	Base   *int64      `json:"base,omitempty"`
	Secret rule.Secret `json:"secret"`
	Edits  RuleEdits   `json:"edits"`
}

// RuleEdits is the content of a [RuleUpdate]. It retains an error in decoding it, so that a worker can report which
// revision it could not decode.
type RuleEdits struct {
	list []ruleEdit
	err  error
}

// MarshalJSONTo writes the list of edits.
func (e RuleEdits) MarshalJSONTo(encoder *jsontext.Encoder) error {
	return json.MarshalEncode(encoder, e.list)
}

// UnmarshalJSONFrom decodes the edits as they arrive, since their text may have hundreds of megabytes. It fails only
// if it cannot reach their end.
func (e *RuleEdits) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	depth := decoder.StackDepth()
	if decoder.PeekKind() != jsontext.KindBeginArray {
		return decoder.SkipValue()
	}
	e.err = json.UnmarshalDecode(decoder, &e.list)
	if fieldErrors, ok := errors.AsType[rule.FieldErrors](e.err); ok {
		e.err = fieldErrors
	}
	for decoder.StackDepth() > depth {
		if _, err := decoder.ReadToken(); err != nil {
			return err
		}
	}
	return nil
}

// ruleEdit yields the next rules of the new set: a range of the old set, or one new or changed rule.
type ruleEdit struct {
	Keep       indexRange     `json:"keep,omitzero"`
	Rule       *rule.Rule     `json:"rule,omitempty"`
	Generation int64          `json:"generation,omitempty"`
	Overrides  []overrideEdit `json:"overrides,omitempty"`
}

// overrideEdit yields a rule's next overrides: a range of its old ones, followed by new ones.
type overrideEdit struct {
	Keep indexRange        `json:"keep,omitzero"`
	Add  rule.OverrideList `json:"add,omitzero"`
}

// indexRange is a start index and an exclusive end index.
type indexRange [2]int

func (r indexRange) validate(listLength int) error {
	if start, end := r[0], r[1]; start < 0 || start > end || end > listLength {
		return fmt.Errorf("the update keeps range [%d, %d) of a list of length %d", start, end, listLength)
	}
	return nil
}

// NewRuleUpdate returns the update that turns before into after. If before is nil, it holds the full set.
func NewRuleUpdate(before, after *rule.Set) *RuleUpdate {
	update := &RuleUpdate{Revision: after.Revision, Secret: after.Secret}
	if before == nil {
		before = &rule.Set{}
	} else {
		update.Base = &before.Revision
	}
	update.Edits.list = diffRules(before, after)
	return update
}

func indexRulesByID(rules []rule.Rule) map[string]int {
	indexes := make(map[string]int, len(rules))
	for i := range rules {
		indexes[rules[i].ID] = i
	}
	return indexes
}

func diffRules(before, after *rule.Set) []ruleEdit {
	indexes := indexRulesByID(before.Rules)
	edits := []ruleEdit{}
	for _, next := range after.Rules {
		var old rule.Rule
		index, existed := indexes[next.ID]
		if existed {
			old = before.Rules[index]
		}
		generation := after.Generations[next.ID]
		last := len(edits) - 1
		switch {
		case !existed || generation != before.Generations[next.ID] || !old.Equal(next):
			overrides := diffOverrides(old.GetOverrideList(), next.GetOverrideList())
			edits = append(edits, ruleEdit{Rule: new(next.WithOverrides(nil)), Generation: generation, Overrides: overrides})
		case last >= 0 && edits[last].Rule == nil && edits[last].Keep[1] == index:
			edits[last].Keep[1]++
		default:
			edits = append(edits, ruleEdit{Keep: indexRange{index, index + 1}})
		}
	}
	return edits
}

func diffOverrides(before, after rule.OverrideList) (edits []overrideEdit) {
	for start, run := range chunklist.Diff(before, after).All() {
		if run.Origin != chunklist.NoOrigin {
			edits = append(edits, overrideEdit{Keep: indexRange{run.Origin, run.Origin + run.Length}})
			continue
		}
		if edits == nil {
			edits = []overrideEdit{{}}
		}
		var added chunklist.Builder[rule.PackedOverride]
		added.AppendRange(after, start, start+run.Length)
		edits[len(edits)-1].Add = added.Build()
	}
	return edits
}

// CountAddedOverrides returns the number of overrides whose text u has.
func (u *RuleUpdate) CountAddedOverrides() (count int) {
	for _, edit := range u.Edits.list {
		for _, overrides := range edit.Overrides {
			count += overrides.Add.Len()
		}
	}
	return count
}

// Apply returns the set that u describes. It shares unchanged data with before, which may be nil.
func (u *RuleUpdate) Apply(before *rule.Set) (*rule.Set, error) {
	if u.Base == nil {
		before = &rule.Set{}
	} else if before == nil || before.Revision != *u.Base {
		return nil, fmt.Errorf("the update's base is revision %d, which this worker does not have", *u.Base)
	}
	if u.Edits.err != nil {
		return nil, u.Edits.err
	}
	if u.Edits.list == nil { // it must not be taken for an empty set, which would disable every limit
		return nil, errors.New("the update has no list of edits")
	}
	after := &rule.Set{Revision: u.Revision, Secret: u.Secret, Generations: make(map[string]int64, len(before.Rules))}
	indexes := indexRulesByID(before.Rules)
	for _, edit := range u.Edits.list {
		rules, err := edit.buildRules(before.Rules, indexes)
		if err != nil {
			return nil, err
		}
		for i := range rules {
			after.Generations[rules[i].ID] = before.Generations[rules[i].ID]
		}
		if edit.Rule != nil {
			after.Generations[edit.Rule.ID] = edit.Generation
		}
		after.Rules = append(after.Rules, rules...)
		if len(after.Rules) > len(after.Generations) {
			return nil, errors.New("the update contains a duplicate rule")
		}
	}
	return after, nil
}

// buildRules returns the rules that e yields. indexes maps the ids of before to their indexes.
func (e ruleEdit) buildRules(before []rule.Rule, indexes map[string]int) ([]rule.Rule, error) {
	if e.Rule == nil {
		if err := e.Keep.validate(len(before)); err != nil {
			return nil, err
		}
		return before[e.Keep[0]:e.Keep[1]], nil
	}
	var old rule.OverrideList
	if index, existed := indexes[e.Rule.ID]; existed {
		old = before[index].GetOverrideList()
	}
	overrides, err := applyOverrideEdits(old, append([]overrideEdit{{Add: e.Rule.GetOverrideList()}}, e.Overrides...))
	return []rule.Rule{e.Rule.WithOverrideList(overrides)}, err
}

func applyOverrideEdits(old rule.OverrideList, edits []overrideEdit) (rule.OverrideList, error) {
	var overrides chunklist.Builder[rule.PackedOverride]
	keptCount := 0
	for _, edit := range edits {
		if err := edit.Keep.validate(old.Len()); err != nil {
			return rule.OverrideList{}, err
		}
		keptCount += edit.Keep[1] - edit.Keep[0]
		if keptCount > old.Len() {
			return rule.OverrideList{}, errors.New("the update keeps an override twice")
		}
		overrides.AppendRange(old, edit.Keep[0], edit.Keep[1])
		overrides.AppendRange(edit.Add, 0, edit.Add.Len())
	}
	return overrides.Build(), nil
}
