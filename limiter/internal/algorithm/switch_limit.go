package algorithm

// Retained is a counter's usage under a limit that applied before the current one.
//
// One State cannot serve two limits. Under a smaller limit the usage must be clamped, so that the subject waits at
// most one window, yet the larger limit must find it intact. And refill at a larger limit's rate must not reach
// the smaller one. So the counter keeps a second State, which refills under its own Limit and receives every
// charge and refund. The zero value retains nothing.
type Retained struct {
	Limit Limit
	State State
	// ExpiresAt is when the usage at the time of the switch has fully refilled. Later charges are also in the
	// current State, so nothing is lost then.
	ExpiresAt Micros
}

// IsSet reports whether r retains any usage.
func (r *Retained) IsSet() bool { return r.ExpiresAt != 0 }

// Advance applies the refill up to now, and clears r if it has expired.
func (r *Retained) Advance(now Micros) {
	if r.ExpiresAt <= now {
		*r = Retained{}
		return
	}
	r.Limit.Advance(&r.State, now)
}

// Adjust repeats a charge or refund that was made under the limit current. A charge never creates debt in r,
// because r.Limit did not admit it.
func (r *Retained) Adjust(current *Limit, delta float64, chargedAt Micros) {
	if !r.IsSet() {
		return
	}
	if delta > 0 && !r.Limit.IsCalendar {
		delta = min(delta, max(r.Limit.Capacity-r.State.Used, 0))
	}
	r.Limit.Adjust(&r.State, delta, chargedAt)
	if delta > 0 && r.Limit.Kind == Bucket && r.Limit.Capacity > current.Capacity {
		r.extendExpiry() // its refill so far went to the earlier usage, not to this charge
	}
}

func (r *Retained) extendExpiry() {
	r.ExpiresAt = max(r.ExpiresAt, r.State.At+r.Limit.TimeUntilFull(r.State))
}

// SwitchLimit changes the limit of state from one limit to another, and advances it to now. changedAt is when the
// new limit took effect; a time before state.At means that it is unknown, as when a request has another tier.
//
// If retained holds the usage under the new limit, that is restored. The usage under the old limit is then
// retained in turn, unless it can be derived from state or retained holds more.
func SwitchLimit(from, to *Limit, state *State, retained *Retained, changedAt, now Micros) {
	retained.Advance(now)
	outgoing := Retained{Limit: *from, State: *state}
	from.Advance(&outgoing.State, now)
	if retained.IsSet() && retained.Limit.Equal(to) {
		*state = retained.State
		*retained = Retained{}
	} else {
		*state = convertSince(from, to, *state, changedAt, now)
		inheritRetained(from, to, state, retained)
	}

	isDerivable := from.Kind != Bucket && from.hasSameWindows(to) && (from.Capacity <= to.Capacity || outgoing.State == *state)
	if isDerivable || from.TimeUntilFull(outgoing.State) == 0 {
		return
	}
	if outgoing.outranks(retained, to) {
		*retained = outgoing
	}
	// A value that stays must now last for the outgoing usage too, which it has received as charges.
	retained.extendExpiry()
}

// convertSince converts s at changedAt and advances it to now. If changedAt is unknown, it converts at s.At or at
// now, whichever leaves the higher balance, so that no caller under its limit is refused.
func convertSince(from, to *Limit, s State, changedAt, now Micros) State {
	convertAt := func(at Micros) State {
		converted := s
		from.Advance(&converted, at)
		converted = convertState(from, to, converted)
		to.Advance(&converted, now)
		return converted
	}
	if changedAt >= s.At {
		return convertAt(min(changedAt, now))
	}
	earliest := convertAt(s.At)
	latest := convertAt(now)
	if to.Balance(&latest) > to.Balance(&earliest) {
		return latest
	}
	return earliest
}

// convertState returns the equivalent of s under another limit. Under a smaller limit or another window, a cost of 1
// fits the result within one window.
func convertState(from, to *Limit, s State) State {
	if !from.hasSameWindows(to) {
		if from.Kind == SlidingWindow {
			s.Used += from.weighPrevious(&s)
		}
		s.Previous = 0
	}
	total := s.Used + s.Debt
	if to.IsCalendar {
		return State{Used: total, Previous: s.Previous, At: s.At}
	}
	used := min(total, to.Capacity)
	if to.Kind == FixedWindow {
		used = max(used, s.Used) // needs no clamp: it ends with the window
	}
	s.Used = used
	s.Debt = min(s.Debt, total-used, to.MaxDebt)

	isSmaller := to.Capacity < from.Capacity || to.Amount*float64(from.Window) < from.Amount*float64(to.Window)
	if !isSmaller && from.hasSameWindows(to) {
		return s
	}
	s.Debt = min(s.Debt, max(to.Amount-1, 0))
	if to.Kind == SlidingWindow {
		s.Debt = 0
		s.Previous = min(s.Previous, to.Capacity)
		if total > to.Capacity-1 {
			// A full window would still refuse at the start of the next one. With the last unit in Previous
			// instead, nothing fits before the boundary, and exactly 1 fits at it.
			s.Used = max(to.Capacity-1, 0)
			s.Previous = max(s.Previous, 1)
		}
	}
	return s
}

// inheritRetained adds to state the usage that only retained shows, because from was too small or had another
// window. With an unchanged window a bucket takes at most the capacity that the switch adds, so a growing
// limit never lowers its balance.
func inheritRetained(from, to *Limit, state *State, retained *Retained) {
	isOtherPeriod := retained.Limit.IsCalendar && to.IsCalendar && retained.Limit.Origin != to.Origin
	if !retained.IsSet() || retained.Limit.Window != to.Window || isOtherPeriod {
		return
	}
	if to.Kind != Bucket && retained.Limit.hasSameWindows(to) {
		*state = convertState(&retained.Limit, to, retained.State) // it has every charge of these windows
		if retained.Limit.Capacity <= to.Capacity {
			*retained = Retained{} // from now on it would miss the charges beyond its capacity
		}
		return
	}
	inherited := min(retained.Limit.Usage(&retained.State)-to.Usage(state), to.Balance(state))
	if from.Window == to.Window {
		inherited = min(inherited, to.Capacity-from.Capacity)
	}
	state.Used += max(inherited, 0)
}

// outranks reports whether r, the outgoing usage, is to be retained instead of other. Of two with the same window,
// the higher usage wins. Otherwise r wins if the limit to clamps it, or if it has the longer window.
func (r *Retained) outranks(other *Retained, to *Limit) bool {
	usage := r.Limit.Usage(&r.State)
	switch {
	case !other.IsSet():
		return true
	case r.Limit.Window == other.Limit.Window:
		return usage >= other.Limit.Usage(&other.State)
	}
	return r.Limit.Window > other.Limit.Window || r.Limit.Window == to.Window && usage > to.Capacity
}
