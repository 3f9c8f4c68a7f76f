package ruleset

import (
	"cmp"
	"slices"

	"github.com/weir-limiter/weir/internal/chunklist"
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/rule"
)

// overrideEdit relates a rule's overrides to those of its previous revision, so that only the added ones are
// validated and compiled.
type overrideEdit struct {
	// previous is empty if none of its overrides can be reused.
	previous *Rule
	list     rule.OverrideList
	// runs describes list in terms of the overrides of previous. added has the overrides without an origin.
	runs  chunklist.Runs
	added rule.OverrideList
}

func newOverrideEdit(previous *Rule, source *rule.Rule) overrideEdit {
	// These fields decide which overrides are valid, and how their matches are compiled.
	canReuse := previous != nil && previous.source.Algorithm == source.Algorithm &&
		previous.source.Purpose == source.Purpose && previous.source.CaseSensitive == source.CaseSensitive
	if !canReuse {
		previous = &Rule{}
	}
	list := source.GetOverrideList()
	runs := chunklist.Diff(previous.source.GetOverrideList(), list)
	var added chunklist.Builder[rule.PackedOverride]
	for start, run := range runs.All() {
		if run.Origin == chunklist.NoOrigin {
			added.AppendRange(list, start, start+run.Length)
		}
	}
	return overrideEdit{previous, list, runs, added.Build()}
}

// setNormalized normalizes e.list, given the normalized form of e.added, and sets the overrides of r.Config. A list
// from the control plane is normalized already, and is not copied.
func (e *overrideEdit) setNormalized(r *Rule, added rule.OverrideList) {
	previous := e.previous.getOverrides().list
	if !added.Equal(e.added) || !previous.Equal(e.previous.source.GetOverrideList()) {
		var list chunklist.Builder[rule.PackedOverride]
		addedCount := 0
		for _, run := range e.runs {
			if run.Origin == chunklist.NoOrigin {
				list.AppendRange(added, addedCount, addedCount+run.Length)
				addedCount += run.Length
			} else {
				list.AppendRange(previous, run.Origin, run.Origin+run.Length)
			}
		}
		e.list = list.Build()
	}
	*r.Config = r.Config.WithOverrideList(e.list)
	if r.source.Overrides != nil { // a rule from code keeps the form that it was given in
		r.Config.Overrides = make([]rule.Override, e.list.Len())
		for i, override := range e.list.All() {
			r.Config.Overrides[i] = override.Unpack()
		}
	}
}

// getOverrides never returns nil.
func (r *Rule) getOverrides() *overrideTable { return cmp.Or(r.overrides, emptyTable) }

// variantCompiler compiles the variants of one rule.
type variantCompiler struct {
	*Compiler
	rule *Rule
	// normalized has no defaults, because a burst that is omitted is not scaled.
	normalized *rule.Rule
	secret     *rule.Secret
	// fraction is this region's part of each limit.
	fraction float64
	// byAmounts holds the variants that overrides share, by limit and burst.
	byAmounts map[[2]int64]*LimitVariant
	// keepsVariants says that only the overrides differ from the previous revision.
	keepsVariants bool
}

func (c *variantCompiler) compileAll(edit overrideEdit) (err error) {
	r := c.rule
	if edit.list.Len() > 0 {
		c.keepsVariants = edit.previous.source.EqualWithoutOverrides(r.source)
		if r.overrides, err = edit.previous.getOverrides().derive(edit.list, edit.runs, c.keepsVariants, c.compileLayer); err != nil {
			return err
		}
	}
	if len(r.Config.Tiers) > 0 {
		r.tierVariants = map[string]*LimitVariant{}
	}
	for _, name := range r.Config.ListTierNames() {
		shared, err := c.compileOverride(r.Config.Tiers[name].ToOverride(name).Pack())
		if err != nil {
			return err
		}
		variant := *shared
		variant.Tier = name
		r.tierVariants[name] = &variant
	}
	r.ownVariant, err = c.compileOverride(rule.Override{Limit: r.Config.Limit}.Pack())
	return err
}

// compileLayer is a layerCompiler.
func (c *variantCompiler) compileLayer(list rule.OverrideList, previous *overrideLayer, origins []int32) (layer overrideLayer, err error) {
	compileMatch := c.rule.Config.NewOverrideCompiler()
	layer = overrideLayer{
		index:      cmp.Or(previous.index, new(rule.Index)).Derive(origins, func(position int) rule.Matcher { return compileMatch(list.Get(position)) }),
		variants:   make([]*LimitVariant, list.Len()),
		list:       list,
		specCounts: map[*Spec]int{},
	}
	for position, override := range list.All() {
		if origin := origins[position]; c.keepsVariants && origin != rule.NoMatch {
			layer.variants[position] = previous.variants[origin]
		} else if layer.variants[position], err = c.compileOverride(override); err != nil {
			return layer, err
		}
		for _, s := range layer.variants[position].Subcounters {
			layer.specCounts[s]++
		}
		if expiresAt := override.UnpackWithoutMatch().Expires; !expiresAt.IsZero() {
			if layer.expiries == nil {
				layer.expiries = slices.Repeat([]algorithm.Micros{neverExpires}, list.Len())
			}
			layer.expiries[position] = algorithm.Micros(expiresAt.UnixMicro())
		}
	}
	return layer, nil
}

func (c *variantCompiler) compileOverride(packed rule.PackedOverride) (*LimitVariant, error) {
	override := packed.UnpackWithoutMatch()
	amounts := [2]int64{override.Limit, override.Burst}
	if c.byAmounts[amounts] == nil {
		limit := scaleAmount(override.Limit, c.fraction)
		capacity := scaleAmount(c.normalized.OverrideCapacity(override), c.fraction)
		variant, err := c.compileVariant(c.rule, limit, capacity)
		if err != nil {
			return nil, err
		}
		c.byAmounts[amounts] = &variant
	}
	if c.rule.Spec.Kind != algorithm.Bucket || !splitsSubject(packed, c.rule.Config.Per) {
		return c.byAmounts[amounts], nil
	}
	// Such an override and the rule's own limit apply at the same time, and one bucket can't refill at two rates.
	separate := *c.byAmounts[amounts]
	separate.bucketSalt = c.secret.Digest(packed.Unpack().Match.String()).Hi
	return &separate, nil
}
