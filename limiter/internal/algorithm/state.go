package algorithm

// State is the usage of a bucket or window at time At. It is valid under one [Limit]: use [SwitchLimit] to
// change that limit.
type State struct {
	Used float64
	// Previous is the final Used of the previous window.
	Previous float64
	// Debt is overshoot beyond the capacity. Refill repays it before it reduces Used.
	Debt float64
	At   Micros
}

// Advance applies the refill from s.At to now, and returns the part that overflowed a full bucket. If now is
// before s.At, no time passes.
//
// It also clamps s to l. After [SwitchLimit] that has no effect. It serves a replica that is read under a
// region's share of its limit, until the store's next reply replaces it.
func (l *Limit) Advance(s *State, now Micros) (overflow float64) {
	from := s.At
	s.At = max(from, now)
	if s.Debt > 0 {
		l.normalizeDebt(s)
	}
	if l.Kind != Bucket {
		if boundaryCount := l.CountBoundaries(from, s.At); boundaryCount > 0 {
			l.rotateWindow(s, float64(boundaryCount))
		}
		return 0
	}
	if s.Used > l.Capacity {
		s.Used = l.Capacity
	}
	refill := l.RefillIn(s.At - from)
	if s.Debt == 0 && refill < s.Used {
		s.Used -= refill
		return 0
	}
	return s.reduceUsage(refill)
}

// normalizeDebt moves into s.Used the debt that fits the current window, and clamps the rest to l.MaxDebt.
func (l *Limit) normalizeDebt(s *State) {
	moved := 0.0
	if l.IsCalendar {
		moved = s.Debt
	} else if l.Kind != Bucket {
		moved = min(s.Debt, max(l.Amount-s.Used, 0))
	}
	s.Used += moved
	s.Debt = min(s.Debt-moved, l.MaxDebt)
}

// rotateWindow moves s forward by boundaryCount windows. Each one repays up to l.Amount of debt.
func (l *Limit) rotateWindow(s *State, boundaryCount float64) {
	// The float64 conversions forbid fused multiply-add, which Lua does not use.
	s.Previous = s.Used
	if boundaryCount > 1 {
		s.Previous = min(max(s.Debt-float64((boundaryCount-2)*l.Amount), 0), l.Amount)
	}
	s.Debt = max(s.Debt-float64((boundaryCount-1)*l.Amount), 0)
	s.Used = min(s.Debt, l.Amount)
	s.Debt -= s.Used
}

// reduceUsage subtracts amount from s.Debt, then from s.Used, and returns the remainder.
func (s *State) reduceUsage(amount float64) (remainder float64) {
	if amount <= s.Debt {
		s.Debt -= amount
		return 0
	}
	amount -= s.Debt
	s.Debt = 0
	if amount <= s.Used {
		s.Used -= amount
		return 0
	}
	amount -= s.Used
	s.Used = 0
	return amount
}

// Balance returns the cost that fits at s.At. It is negative after an overshoot.
func (l *Limit) Balance(s *State) float64 {
	balance := l.Capacity - s.Used - s.Debt
	if l.Kind == SlidingWindow && s.Previous > 0 {
		balance -= l.weighPrevious(s)
	}
	return balance
}

// weighPrevious returns the part of s.Previous that a sliding window still covers at s.At.
func (l *Limit) weighPrevious(s *State) float64 {
	return s.Previous * float64(l.TimeLeftInWindow(s.At)) / float64(l.Window)
}

// Usage returns everything that counts against the capacity at s.At, debt included.
func (l *Limit) Usage(s *State) float64 { return l.Capacity - l.Balance(s) }

// Charge adds amount to s whether or not it fits. The part beyond the capacity becomes debt, up to l.MaxDebt.
func (l *Limit) Charge(s *State, amount float64) {
	available := l.Capacity - s.Used
	if Fits(amount, available) || l.IsCalendar {
		s.Used += amount
		return
	}
	available = max(available, 0)
	s.Used += available
	s.Debt = min(s.Debt+(amount-available), l.MaxDebt)
}

// Adjust adds delta to a charge that was made at chargedAt, and returns the part of a refund that exceeded the
// usage. A refund applies to the window that was charged. A further charge applies to the current window, but
// never to a later calendar period.
func (l *Limit) Adjust(s *State, delta float64, chargedAt Micros) (excessRefund float64) {
	var boundaryCount int64
	if l.Kind != Bucket {
		boundaryCount = l.CountBoundaries(chargedAt, s.At)
	}
	switch {
	case delta < 0 && boundaryCount == 0:
		return s.reduceUsage(-delta)
	case delta < 0 && boundaryCount == 1:
		s.Previous = max(s.Previous+delta, 0)
	case delta > 0 && (boundaryCount == 0 || !l.IsCalendar):
		l.Charge(s, delta)
	}
	return 0
}

// TimeUntilAvailable returns the time from s.At until cost fits, if nothing more is charged. cost must not exceed
// l.Capacity.
func (l *Limit) TimeUntilAvailable(s State, cost float64) Micros {
	deficit := cost - l.Balance(&s)
	if deficit <= tolerance {
		return 0
	}
	if l.Kind == Bucket {
		return l.TimeToRefill(deficit - tolerance/2)
	}
	// The loop passes at most MaxDebt/Amount + 2 windows.
	for elapsed := Micros(0); ; {
		timeLeft := l.TimeLeftInWindow(s.At)
		if surplus := l.Amount - s.Used - s.Debt - cost; surplus >= -tolerance {
			if l.Kind == FixedWindow || s.Previous <= 0 {
				return elapsed
			}
			// Solve weighPrevious = surplus for the time.
			return elapsed + roundUp(float64(timeLeft)-(max(surplus, 0)+tolerance/2)*float64(l.Window)/s.Previous)
		}
		if s.Used == 0 && s.Debt == 0 {
			return elapsed + timeLeft
		}
		elapsed += timeLeft
		s.At += timeLeft
		l.rotateWindow(&s, 1)
	}
}

// TimeUntilFull returns the time from s.At until the balance equals the capacity.
func (l *Limit) TimeUntilFull(s State) Micros { return l.TimeUntilAvailable(s, l.Capacity) }
