package rule

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// Change is the difference in one rule.
type Change struct {
	Rule string     `json:"rule"`
	Kind ChangeKind `json:"kind"`
	// Fields lists the fields that differ, or every field of a created or deleted rule.
	Fields []FieldChange `json:"fields"`
}

// ChangeKind says whether a rule was created, updated or deleted.
type ChangeKind string

// The kinds of change.
const (
	Created ChangeKind = "created"
	Updated ChangeKind = "updated"
	Deleted ChangeKind = "deleted"
)

// FieldChange is one field's old and new value as display text, which is empty if the field is absent. Each override
// is a separate field, named like overrides[tenant=acme].
type FieldChange struct {
	Field  string `json:"field"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// IsNote reports whether After is a remark on the list of overrides, such as "in another order", instead of a value.
func (f FieldChange) IsNote() bool { return f.Field == "overrides" }

// maxListedOverrides keeps a change readable on one page. Further changed overrides are only counted.
const maxListedOverrides = 100

// Diff compares two normalized sets and returns the rules that differ, sorted by id. It applies no write semantics:
// to preview a write that omits overrides, fill in the stored ones first.
func Diff(before, after []Rule) []Change {
	remaining := make(map[string]*Rule, len(before))
	for i := range before {
		remaining[before[i].ID] = &before[i]
	}
	changes := []Change{}
	for i := range after {
		next := &after[i]
		if old, existed := remaining[next.ID]; !existed {
			changes = append(changes, Change{next.ID, Created, diffFields(nil, next)})
		} else if !old.Equal(*next) {
			changes = append(changes, Change{next.ID, Updated, diffFields(old, next)})
		}
		delete(remaining, next.ID)
	}
	for id, old := range remaining {
		changes = append(changes, Change{id, Deleted, diffFields(old, nil)})
	}
	slices.SortFunc(changes, func(a, b Change) int { return cmp.Compare(a.Rule, b.Rule) })
	return changes
}

// diffFields compares two rules, either of which may be nil.
func diffFields(before, after *Rule) []FieldChange {
	var fields []FieldChange
	for i, name := range ruleSpec.names {
		if name == "id" || name == "overrides" {
			continue
		}
		if oldValue, newValue := formatField(before, i), formatField(after, i); oldValue != newValue {
			fields = append(fields, FieldChange{name, oldValue, newValue})
		}
	}
	return append(fields, diffOverrides(cmp.Or(before, &Rule{}).ListOverrides(), cmp.Or(after, &Rule{}).ListOverrides())...)
}

func formatField(r *Rule, index int) string {
	if r == nil {
		return ""
	}
	field := reflect.ValueOf(r).Elem().Field(index)
	if field.IsZero() && ruleSpec.names[index] != "limit" {
		return ""
	}
	if field.Kind() == reflect.String {
		return field.String()
	}
	return formatJSON(field.Interface())
}

func formatJSON(value any) string {
	text, _ := json.Marshal(value) // no normalized rule contains a value that JSON cannot represent
	return strings.TrimSuffix(strings.TrimPrefix(string(text), `"`), `"`)
}

func diffOverrides(before, after []PackedOverride) []FieldChange {
	var fields []FieldChange
	changedCount := 0
	reordered := false
	lastIndex := -1
	addChange := func(oldValue, newValue *PackedOverride) {
		changedCount++
		if changedCount <= maxListedOverrides {
			field := "overrides[" + cmp.Or(newValue, oldValue).Unpack().Match.String() + "]"
			fields = append(fields, FieldChange{field, oldValue.formatValues(), newValue.formatValues()})
		}
	}
	indexes := make(map[string]int, len(before))
	kept := make([]bool, len(before))
	for i := range before {
		indexes[before[i].GetMatchKey()] = i
	}
	for i := range after {
		index, existed := indexes[after[i].GetMatchKey()]
		if !existed {
			addChange(nil, &after[i])
			continue
		}
		kept[index] = true
		reordered = reordered || index < lastIndex
		lastIndex = index
		if before[index] == after[i] {
			continue
		}
		if before[index].UnpackWithoutMatch().Equal(after[i].UnpackWithoutMatch()) {
			reordered = true // only the order of its match values differs
		} else {
			addChange(&before[index], &after[i])
		}
	}
	for i := range before {
		if !kept[i] {
			addChange(&before[i], nil)
		}
	}
	if changedCount > maxListedOverrides {
		fields = append(fields, FieldChange{Field: "overrides", After: fmt.Sprintf("%d more changed", changedCount-maxListedOverrides)})
	}
	if reordered {
		fields = append(fields, FieldChange{Field: "overrides", After: "in another order"})
	}
	return fields
}

// formatValues formats every field of an override except its match. It returns "" for nil.
func (p *PackedOverride) formatValues() string {
	if p == nil {
		return ""
	}
	o := p.UnpackWithoutMatch()
	text := fmt.Sprintf("limit %d", o.Limit)
	if o.Burst != 0 {
		text += fmt.Sprintf(", burst %d", o.Burst)
	}
	if !o.Expires.IsZero() {
		text += ", expires " + formatJSON(o.Expires)
	}
	if o.Reason != "" {
		text += fmt.Sprintf(", reason %q", o.Reason)
	}
	return text
}
