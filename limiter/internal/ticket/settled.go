package ticket

import (
	"maps"
	"sync"

	"github.com/weir-limiter/weir/limiter/internal/algorithm"
)

// maxIDsPerGeneration bounds a SettledSet at about 70 MB.
const maxIDsPerGeneration = 1 << 20

// SettledSet records settled tickets in two generations. When a generation is dropped before its tickets expire,
// every ticket that is as old as one in it expires too, so that none can count twice. It is safe for concurrent use.
type SettledSet struct {
	mu    sync.Mutex
	state SettledState
}

// SettledState is the content of a SettledSet. It is part of snapshot format 1, which gob matches by field name:
// never rename a field.
type SettledState struct {
	// Current and Last hold the IDs of each generation.
	Current, Last map[uint64]bool
	// CurrentNewest and LastNewest are each generation's latest IssuedAt, and Forgotten the latest that was dropped early.
	CurrentNewest, LastNewest, Forgotten algorithm.Micros
	// CurrentEnds and LastEnds are when all of a generation's tickets have expired.
	CurrentEnds, LastEnds algorithm.Micros
}

// Add records t. It reports whether t is new, or else whether it is too old for the set to tell.
func (set *SettledSet) Add(t *Ticket, now algorithm.Micros) (isNew, isTooOld bool) {
	set.mu.Lock()
	defer set.mu.Unlock()
	s := &set.state
	if s.Current[t.ID] || s.Last[t.ID] {
		return false, false
	}
	if t.IssuedAt <= s.Forgotten {
		return false, true
	}
	if s.Current == nil || now > s.LastEnds || len(s.Current) >= maxIDsPerGeneration {
		s.rotate(now)
	}
	s.Current[t.ID] = true
	s.CurrentNewest = max(s.CurrentNewest, t.IssuedAt)
	s.CurrentEnds = max(s.CurrentEnds, t.ExpiresAt())
	return true, false
}

func (s *SettledState) rotate(now algorithm.Micros) {
	if now <= s.LastEnds {
		s.Forgotten = max(s.Forgotten, s.LastNewest)
	}
	s.Last = s.Current
	s.LastNewest = s.CurrentNewest
	s.LastEnds = s.CurrentEnds
	s.Current = map[uint64]bool{}
	s.CurrentEnds = 0
}

// GetState returns a copy that later calls of Add don't change.
func (set *SettledSet) GetState() SettledState {
	set.mu.Lock()
	defer set.mu.Unlock()
	state := set.state
	state.Current = maps.Clone(state.Current)
	return state
}

// SetState replaces the content.
func (set *SettledSet) SetState(state SettledState) {
	set.mu.Lock()
	defer set.mu.Unlock()
	set.state = state
}
