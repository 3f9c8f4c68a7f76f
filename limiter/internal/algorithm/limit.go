// Package algorithm is the arithmetic of token buckets, fixed and sliding windows, and logs. It does no I/O and
// reads no clock. The Redis script implements the same functions under the same names, with the same order of
// floating-point operations, and a property test in package redisstore holds the two equal.
package algorithm

import (
	"math"
	"time"
)

// Micros is a duration, or a time since the Unix epoch, in microseconds: the resolution of Redis's clock.
type Micros int64

// Common durations.
const (
	Millisecond Micros = 1000
	Second      Micros = 1000 * Millisecond
)

// MicrosOf converts d, rounding toward zero.
func MicrosOf(d time.Duration) Micros { return Micros(d / time.Microsecond) }

// Duration converts m.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }

// Kind selects the arithmetic. Token bucket and GCRA are both Bucket.
type Kind uint8

// The values are stored in Redis and in snapshots, and are hashed into counter IDs. Never renumber them.
const (
	Bucket Kind = iota
	FixedWindow
	SlidingWindow
	SlidingLog
	Concurrency
)

// UsesLog reports whether counters of kind k are a [Log] instead of a [State].
func (k Kind) UsesLog() bool { return k >= SlidingLog }

// HasWindows reports whether kind k counts in aligned windows.
func (k Kind) HasWindows() bool { return k == FixedWindow || k == SlidingWindow }

// Limit holds the parameters of a counter.
type Limit struct {
	Kind Kind
	// IsCalendar marks a FixedWindow whose Origin and Window are those of one calendar period. Overshoot counts
	// in the period in which it was admitted, and never becomes debt.
	IsCalendar bool
	// Amount is the cost admitted per Window, and Capacity the maximum balance. They differ only for a Bucket.
	Amount, Capacity float64
	// MaxDebt bounds State.Debt.
	MaxDebt float64
	Window  Micros
	// Origin is the start time of any one window.
	Origin Micros
}

const (
	// tolerance absorbs floating-point error, so that traffic paced exactly at the rate is never refused. It is
	// above the rounding error of counts up to a million, and far below the minimum cost of 1.
	tolerance = 1e-9
	// maxWait, a century, keeps every wait within the 292 years that a time.Duration holds.
	maxWait = 100 * 365 * 24 * 3600 * float64(Second)
)

// Fits reports whether balance covers cost.
func Fits(cost, balance float64) bool { return cost <= balance+tolerance }

// Floor returns the largest integer cost that fits balance, or 0 if balance is negative.
func Floor(balance float64) int64 {
	if balance <= 0 {
		return 0
	}
	return int64(balance + tolerance)
}

// Equal reports whether l and other compute the same balances. It ignores MaxDebt, which the store does not keep.
func (l *Limit) Equal(other *Limit) bool {
	return l.hasSameWindows(other) && l.Amount == other.Amount && l.Capacity == other.Capacity && l.Origin == other.Origin
}

func (l *Limit) hasSameWindows(other *Limit) bool {
	return l.Kind == other.Kind && l.Window == other.Window && l.IsCalendar == other.IsCalendar
}

// RefillIn returns the amount that refills in duration.
func (l *Limit) RefillIn(duration Micros) float64 {
	return float64(duration) * l.Amount / float64(l.Window)
}

// TimeToRefill returns the time in which amount refills, at most maxWait.
func (l *Limit) TimeToRefill(amount float64) Micros {
	return roundUp(amount * float64(l.Window) / l.Amount)
}

// Scale returns l multiplied by fraction, with a Capacity of at least minCapacity.
func (l Limit) Scale(fraction, minCapacity float64) Limit {
	l.Capacity = max(l.Capacity*fraction, minCapacity)
	l.MaxDebt *= fraction
	l.Amount *= fraction
	if l.Kind != Bucket {
		l.Amount = l.Capacity
	}
	return l
}

// TimeLeftInWindow returns the time from t to the end of the window that contains t.
func (l *Limit) TimeLeftInWindow(t Micros) Micros {
	offset := (t - l.Origin) % l.Window
	if offset < 0 {
		return -offset
	}
	return l.Window - offset
}

// CountBoundaries returns the number of window boundaries after from, up to and including to.
func (l *Limit) CountBoundaries(from, to Micros) int64 {
	sinceFirstBoundary := to - from - l.TimeLeftInWindow(from)
	if sinceFirstBoundary < 0 {
		return 0
	}
	return 1 + int64(sinceFirstBoundary/l.Window)
}

func roundUp(micros float64) Micros {
	switch {
	case micros <= 0:
		return 0
	case micros > maxWait:
		return Micros(maxWait)
	}
	return Micros(math.Ceil(micros))
}
