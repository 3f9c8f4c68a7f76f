package rule

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"slices"

	"github.com/weir-limiter/weir/internal/chunklist"
)

// A rule holds its overrides in one of two forms. Code and files give them as Rule.Overrides. The control plane and
// its workers, which may hold a million, keep them packed and leave that field nil. The methods in this file, and
// Normalize, Equal, Diff and the JSON encoding, accept both forms.

// OverrideList is an immutable list of overrides. Two revisions of a rule share the parts that did not change.
type OverrideList = chunklist.List[PackedOverride]

// WithOverrides returns r with list in place of its overrides. Nil and empty differ as they do in Rule.Overrides.
func (r Rule) WithOverrides(list []PackedOverride) Rule {
	return r.WithOverrideList(chunklist.New(list))
}

// WithOverrideList is [Rule.WithOverrides] for an [OverrideList].
func (r Rule) WithOverrideList(list OverrideList) Rule {
	r.Overrides = nil
	r.packedOverrides = list
	return r
}

// GetOverrideList returns the overrides of r. It packs them unless they are packed already. The result is the zero
// value only if r has no list.
func (r *Rule) GetOverrideList() OverrideList {
	if r.Overrides == nil {
		return r.packedOverrides
	}
	list := make([]PackedOverride, len(r.Overrides))
	for i, override := range r.Overrides {
		list[i] = override.Pack()
	}
	return chunklist.New(list)
}

// ListOverrides is [Rule.GetOverrideList] as a slice, which the caller must not modify. It copies a long list.
func (r *Rule) ListOverrides() []PackedOverride { return r.GetOverrideList().ToSlice() }

// CountOverrides returns the length of [Rule.GetOverrideList].
func (r *Rule) CountOverrides() int {
	if r.Overrides == nil {
		return r.packedOverrides.Len()
	}
	return len(r.Overrides)
}

// GetOverride returns the override at index. The caller must not modify its match.
func (r *Rule) GetOverride(index int) Override {
	if r.Overrides == nil {
		return r.packedOverrides.Get(index).Unpack()
	}
	return r.Overrides[index]
}

// MarshalJSONTo writes packed overrides as the field overrides.
func (r Rule) MarshalJSONTo(encoder *jsontext.Encoder) error {
	type fields Rule // without this method
	if r.Overrides != nil || r.packedOverrides.IsZero() {
		return json.MarshalEncode(encoder, (*fields)(&r))
	}
	return json.MarshalEncode(encoder, struct {
		*fields
		Overrides OverrideList `json:"overrides"`
	}{(*fields)(&r), r.packedOverrides})
}

// PackedRule is a rule whose overrides are packed as they are decoded.
type PackedRule struct{ Rule }

// UnmarshalJSON reads a rule as [Rule.UnmarshalJSON] does.
func (p *PackedRule) UnmarshalJSON(data []byte) error { return readJSON(data, &p.Rule, readPackedRule) }

// DecodePackedRules is [DecodeRules] with packed overrides. It also ignores the top-level fields in ignoredFields.
func DecodePackedRules(data []byte, ignoredFields ...string) ([]Rule, error) {
	spec := *documentSpec
	spec.names = slices.Concat(spec.names, ignoredFields)
	return decodeDocument(data, &spec, readPackedRule)
}

func readPackedRule(r *jsonReader) Rule {
	r.packsOverrides = true
	return readRule(r)
}
