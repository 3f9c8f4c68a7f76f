// Package clock gives the engine monotonic time and the date from one read of the monotonic clock.
package clock

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

// MinTime is before any monotonic time, and can be subtracted from one without overflow.
const MinTime algorithm.Micros = math.MinInt64 / 2

// Instant is one reading of a Clock.
type Instant struct {
	// Mono counts from the clock's start and never steps.
	Mono algorithm.Micros
	// Now is the date by the store's clock, or without a store by the wall clock. Windows are aligned to it.
	Now algorithm.Micros
}

// ToDate converts a monotonic time.
func (t Instant) ToDate(mono algorithm.Micros) algorithm.Micros { return mono + t.Now - t.Mono }

// ToMono converts a date.
func (t Instant) ToMono(date algorithm.Micros) algorithm.Micros { return date - t.Now + t.Mono }

// Clock is safe for concurrent use.
type Clock struct {
	startedAt time.Time
	// offset is the date minus the monotonic time.
	offset   atomic.Int64
	readWall func() time.Time
	// isVirtual means that readWall also gives the monotonic time.
	isVirtual bool
}

// New returns a clock whose date starts at readWall's. A nil readWall is time.Now.
func New(readWall func() time.Time) *Clock {
	if readWall == nil {
		readWall = time.Now
	}
	c := &Clock{startedAt: time.Now(), readWall: readWall}
	c.offset.Store(readWall().UnixMicro())
	return c
}

// NewVirtual returns a clock that takes both kinds of time from readTime, which must never step back.
func NewVirtual(readTime func() time.Time) *Clock {
	c := &Clock{startedAt: readTime(), readWall: readTime, isVirtual: true}
	c.offset.Store(c.startedAt.UnixMicro())
	return c
}

// Read returns the current time.
func (c *Clock) Read() Instant {
	var mono algorithm.Micros
	if c.isVirtual {
		mono = algorithm.MicrosOf(c.readWall().Sub(c.startedAt))
	} else {
		mono = algorithm.MicrosOf(time.Since(c.startedAt))
	}
	return Instant{Mono: mono, Now: mono + algorithm.Micros(c.offset.Load())}
}

// Align moves the date by the least amount that agrees with another clock, which showed date at some monotonic
// time between from and to.
func (c *Clock) Align(date, from, to algorithm.Micros) {
	offset := algorithm.Micros(c.offset.Load())
	c.offset.Store(int64(min(max(offset, date-to), date-from)))
}

// AlignToWall follows a step of the wall clock. NTP slews both clocks alike, so only a step separates them.
func (c *Clock) AlignToWall() {
	// A smaller difference may be a preemption between the reads.
	const minStep = 10 * algorithm.Millisecond
	before := c.Read()
	date := algorithm.Micros(c.readWall().UnixMicro())
	after := c.Read()
	if date < before.Now-minStep || date > after.Now+minStep {
		c.Align(date, before.Mono, after.Mono)
	}
}

// Timestamp is a monotonic time that is safe for concurrent use. The zero value is MinTime.
type Timestamp struct{ sinceMinTime atomic.Int64 }

// Load returns the time.
func (s *Timestamp) Load() algorithm.Micros { return MinTime + algorithm.Micros(s.sinceMinTime.Load()) }

// Store sets the time.
func (s *Timestamp) Store(mono algorithm.Micros) { s.sinceMinTime.Store(int64(mono - MinTime)) }
