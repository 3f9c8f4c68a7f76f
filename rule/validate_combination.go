package rule

import "slices"

// validateCombination rejects fields that are valid individually but not together. r must have its defaults.
func (n *normalizer) validateCombination(r Rule) {
	if r.Window.IsCalendar() && r.Algorithm != FixedWindow {
		n.failField("window", "%s follows the calendar, which only fixed_window does: set algorithm to fixed_window, or write %s",
			r.Window, FormatWindow(r.Window.Length()))
	}
	if r.Timezone != "" && !r.Window.IsCalendar() {
		n.failField("timezone", "has no effect on a window of %s: remove it, or use fixed_window with day, week or month", r.Window)
	}
	if len(r.Priorities) > 0 && r.Purpose != Capacity {
		n.failField("priorities", "only capacity rules shed by priority: set purpose to capacity, or remove them")
	}
	if r.Regions.Mode == ByDemand && r.Consistency == Local {
		n.failField("regions", "a local rule is not shared, so it can't be divided by demand: use each, or another consistency")
	}
	if r.Share != nil && r.Algorithm == SlidingLog {
		n.failField("share", "%s can't be shared: use token_bucket, gcra, fixed_window, sliding_window or concurrency", r.Algorithm)
	}
	if r.Share != nil && slices.Contains(r.Per, r.Share.By) {
		n.failField("share", "each %s already has a counter of its own, so there is nothing to share: use a wider scope, such as global", r.Share.By)
	}
	if r.Adaptive != nil {
		n.inField("adaptive", func() { n.validateAdaptive(&r) })
	}
	n.inField("subcounters", func() { n.validateSubcounters(&r) })
	n.validateUnitCombination(&r)
	n.validateBillingMonth(&r)
	n.validateBanCombination(&r)
	n.validateReachable(&r)
}

func (n *normalizer) validateSubcounters(r *Rule) {
	switch {
	case r.Subcounters < 0 || r.Subcounters > MaxSubcounters:
		n.fail("%d is out of range: use a number from 1 to %d", r.Subcounters, MaxSubcounters)
	case r.Subcounters <= 1:
	case r.Consistency != Strict:
		n.fail("only a strict rule has a hot key to split: set consistency to strict, or remove it")
	case r.Algorithm.usesLog():
		n.fail("%s can't be split: remove it, or use a bucket or window algorithm", r.Algorithm)
	case r.Limit > 0 && int64(r.Subcounters) > r.Capacity():
		n.fail("the rule holds %d at once, so some of %d subcounters would hold nothing: use fewer, or raise the limit or burst",
			r.Capacity(), r.Subcounters)
	}
}

// validateReachable rejects a rule that could apply to no request. r must have its defaults.
func (n *normalizer) validateReachable(r *Rule) {
	for _, name := range r.Per {
		if name != AttrPriority && slices.Equal(r.Match[name], Values{""}) {
			n.inField("match", func() {
				n.failField(name, "selects requests without a %s, but the rule counts per %s and so skips those: use another scope, such as ip", name, name)
			})
		}
	}
	for i, exception := range r.Except {
		if exception.isSupersetOf(r.Match) {
			n.inField("except", func() {
				n.atIndex(i, func() {
					n.fail("covers all that the rule matches, so the rule never applies: narrow it, or set action to off")
				})
			})
		}
	}
}

// isSupersetOf reports whether m selects every request that other selects, comparing values literally.
func (m Match) isSupersetOf(other Match) bool {
	for name, values := range m {
		if len(other[name]) == 0 || len(other[name]) > len(values) {
			return false
		}
		sorted := slices.Sorted(slices.Values(values))
		for _, value := range other[name] {
			if _, found := slices.BinarySearch(sorted, value); !found {
				return false
			}
		}
	}
	return true
}
