package ruleset

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/clock"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/rule"
)

// CounterSpec is all that is needed to advance a counter in time without its rule.
type CounterSpec struct {
	// RuleHash identifies the rule. It is 0 in counters that the first release saved.
	RuleHash         uint64
	Kind             algorithm.Kind
	Amount, Capacity int64
	Window           rule.Window
	Timezone         string
	// AnchorDay is the day on which a billing month starts, or 0 for the 1st.
	AnchorDay int
	// IsShared counters are reported to the store, and IsStrict ones have no local budget.
	IsShared, IsStrict bool
	// HasOverloadControl counters shed or share. HasAffinity ones reach only Config.Reach workers.
	HasOverloadControl, HasAffinity bool
	// FailsLocal says that the failure mode is local, so a replica may hold usage that was only assumed.
	FailsLocal bool
}

// Spec is an interned CounterSpec. A hash table entry has room only for its Index.
type Spec struct {
	CounterSpec
	Index uint32
	// Limit is the limit before any scaling. For a calendar window it lacks the period: use LimitAt.
	Limit algorithm.Limit
	// location is set for a calendar window, and period then caches the current one.
	location *time.Location
	period   atomic.Pointer[period]
	// anchored is set for a billing month without an AnchorDay.
	anchored *anchoredSpecs

	// introducedAt is the monotonic time of the edit that introduced the spec, and successor the spec that an
	// edit replaced it with. Each is nil without such an edit.
	introducedAt atomic.Pointer[algorithm.Micros]
	successor    atomic.Pointer[Spec]
	// meanHoldTime is that of the concurrency slots that this worker settled, in microseconds.
	meanHoldTime atomic.Int64
}

type period struct{ start, end algorithm.Micros }

// Debt is bounded, in windows, so that a caller waits a bounded time. Ten windows cover a large underestimate of a
// cost. A counter with overload control serves many callers, so it must recover within a fraction of a window.
const (
	maxDebtWindows         = 10
	maxOverloadDebtWindows = 0.25
)

func newSpec(counterSpec CounterSpec) (*Spec, error) {
	amount := float64(counterSpec.Amount)
	s := &Spec{CounterSpec: counterSpec, Limit: algorithm.Limit{
		Kind: counterSpec.Kind, IsCalendar: counterSpec.Window.IsCalendar(),
		Amount: amount, Capacity: float64(counterSpec.Capacity), MaxDebt: maxDebtWindows * amount,
		Window: algorithm.MicrosOf(counterSpec.Window.Length()),
	}}
	if s.HasOverloadControl {
		s.Limit.MaxDebt = maxOverloadDebtWindows * amount
	}
	if s.Limit.Window <= 0 {
		return nil, fmt.Errorf("window %q is not a positive duration or a calendar period", s.Window)
	}
	if s.Window == rule.BillingMonth && s.AnchorDay == 0 {
		s.anchored = new(anchoredSpecs)
	}
	var err error
	if s.Limit.IsCalendar {
		s.location, err = time.LoadLocation(s.Timezone)
	}
	return s, err
}

// LimitAt sets limit to s.Limit, with the bounds of the calendar period that contains now.
func (s *Spec) LimitAt(limit *algorithm.Limit, now algorithm.Micros) {
	*limit = s.Limit
	if s.location != nil {
		s.SetPeriod(limit, now)
	}
}

// SetPeriod sets the bounds of limit to the calendar period that contains now. s must have a calendar window.
func (s *Spec) SetPeriod(limit *algorithm.Limit, now algorithm.Micros) {
	current := s.period.Load()
	if current == nil || now < current.start || now >= current.end {
		start, end := s.Window.FindPeriod(time.UnixMicro(int64(now)).In(s.location), s.AnchorDay)
		current = &period{algorithm.Micros(start.UnixMicro()), algorithm.Micros(end.UnixMicro())}
		s.period.Store(current)
	}
	limit.Origin = current.start
	limit.Window = current.end - current.start
}

// GetTimestamp returns the time that s's entries are stamped with. Calendar counters follow a step of the date,
// and all others ignore it.
func (s *Spec) GetTimestamp(t clock.Instant) algorithm.Micros {
	if s.location != nil {
		return t.Now
	}
	return t.Mono
}

// RecordHoldTime adds holdTime to the mean over all of s's counters. A concurrent update may drop the sample.
func (s *Spec) RecordHoldTime(holdTime algorithm.Micros) {
	s.meanHoldTime.Store(int64(algorithm.UpdateMeanHoldTime(float64(s.meanHoldTime.Load()), holdTime)))
}

// GetMeanHoldTime returns 0 if no slot has been settled.
func (s *Spec) GetMeanHoldTime() algorithm.Micros { return algorithm.Micros(s.meanHoldTime.Load()) }

const specsPerPage = 1024

// SpecRegistry interns specs. Get takes no lock. The zero value is empty.
type SpecRegistry struct {
	pages [hashtable.MaxSpecs / specsPerPage]atomic.Pointer[[specsPerPage]atomic.Pointer[Spec]]

	mu          sync.Mutex
	interned    map[CounterSpec]*Spec
	freeIndexes []uint32
}

// Get returns the spec with the given index.
func (r *SpecRegistry) Get(index uint32) *Spec {
	return r.pages[index/specsPerPage].Load()[index%specsPerPage].Load()
}

// Intern returns the one Spec for counterSpec.
func (r *SpecRegistry) Intern(counterSpec CounterSpec) (*Spec, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.interned[counterSpec]; s != nil {
		return s, nil
	}
	s, err := newSpec(counterSpec)
	if err != nil {
		return nil, err
	}
	s.Index = uint32(len(r.interned))
	if last := len(r.freeIndexes) - 1; last >= 0 {
		s.Index = r.freeIndexes[last]
		r.freeIndexes = r.freeIndexes[:last]
	} else if s.Index == hashtable.MaxSpecs {
		return nil, fmt.Errorf("more than %d different limits are in use", hashtable.MaxSpecs)
	}
	if r.interned == nil {
		r.interned = map[CounterSpec]*Spec{}
	}
	r.interned[counterSpec] = s
	page := &r.pages[s.Index/specsPerPage]
	if page.Load() == nil {
		page.Store(new([specsPerPage]atomic.Pointer[Spec]))
	}
	page.Load()[s.Index%specsPerPage].Store(s)
	return s, nil
}

// IsNearlyFull reports whether unused specs should be freed. A quarter of the indexes are left for the meantime.
func (r *SpecRegistry) IsNearlyFull() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.interned) > hashtable.MaxSpecs*3/4
}

// FreeUnused frees every spec that is not in set, in usedIndexes, or a successor of one in usedIndexes.
func (r *SpecRegistry) FreeUnused(set *Set, usedIndexes map[uint32]bool) {
	isUsed := map[*Spec]bool{}
	for _, compiled := range set.Rules {
		compiled.addSpecsTo(isUsed)
	}
	for index := range usedIndexes {
		for s := r.Get(index); s != nil; s = s.GetSuccessor() {
			isUsed[s] = true
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for counterSpec, s := range r.interned {
		if !isUsed[s] && !isUsed[r.findUnanchoredLocked(s)] {
			delete(r.interned, counterSpec)
			r.freeIndexes = append(r.freeIndexes, s.Index)
		}
	}
}
