package ruleset

import "sync/atomic"

// anchoredSpecs caches the variants of a billing_month spec, indexed by their anchor day.
type anchoredSpecs [32]atomic.Pointer[Spec]

// SelectAnchor returns the variant of s whose billing months start on anchorDay. That is s itself for any other
// window, for day 0 or 1, and while the registry is full. Only the first call for a day takes a lock.
func (r *SpecRegistry) SelectAnchor(s *Spec, anchorDay int) *Spec {
	if s.anchored == nil || anchorDay <= 1 {
		return s
	}
	return r.loadAnchored(s, anchorDay)
}

func (r *SpecRegistry) loadAnchored(s *Spec, anchorDay int) *Spec {
	if cached := s.anchored[anchorDay].Load(); cached != nil {
		return cached
	}
	counterSpec := s.CounterSpec
	counterSpec.AnchorDay = anchorDay
	anchored, err := r.Intern(counterSpec)
	if err != nil {
		return s
	}
	s.anchored[anchorDay].Store(anchored)
	return anchored
}

// findUnanchoredLocked returns the spec that may have s in its cache, or nil.
func (r *SpecRegistry) findUnanchoredLocked(s *Spec) *Spec {
	counterSpec := s.CounterSpec
	counterSpec.AnchorDay = 0
	return r.interned[counterSpec]
}
