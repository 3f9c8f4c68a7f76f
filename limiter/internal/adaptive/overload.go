package adaptive

import "math"

const (
	// minOverloadFraction is the fraction of overload responses, above their baseline, that lowers the limit.
	minOverloadFraction = 0.05
	// overloadFactor puts the limit this far under the concurrency that the backend held, and so bounds the loss of
	// throughput.
	overloadFactor = 0.95
	// initialGrowth is the first relative increase after an overload. Each next one is growthAcceleration times
	// larger, so the limit stays near the backend's bound for several windows, and still doubles in about ten.
	initialGrowth, growthAcceleration = 0.01, 1.6
	// minRelief is the factor by which overload responses must have become rarer, once the concurrency has fallen to
	// maxSearchStep, to be attributed to load.
	minRelief = 0.7
)

// overloadState is what a controller knows of overload responses.
type overloadState struct {
	// baseline is the fraction of responses that signal overload at any load.
	baseline float64
	// growth bounds the next relative increase. It is 0 if there is no such bound.
	growth float64
	// startLimit is the limit before the current run of decreases, or 0 outside one. The others describe its first window.
	startLimit, startInFlight, startFraction float64
}

// takeMaxGrowth returns the largest factor for the next step.
func (s *overloadState) takeMaxGrowth() float64 {
	if s.growth == 0 || 1+s.growth >= targetInflation {
		s.growth = 0
		return targetInflation
	}
	factor := 1 + s.growth
	s.growth *= growthAcceleration
	return factor
}

// respondToOverload reports whether overload responses have decided the window.
func (c *Controller) respondToOverload(m *measurement) bool {
	s, w := &c.overload, &c.window
	fraction := w.Overloaded / w.Completed
	standardError := math.Sqrt(s.baseline * (1 - s.baseline) / w.Completed)
	if fraction <= s.baseline+minOverloadFraction+clearDeviation*standardError {
		if fraction < s.baseline-clearDeviation*standardError {
			s.baseline = fraction
		}
		s.startLimit = 0
		return false
	}
	c.previous = nil
	s.growth = initialGrowth
	switch {
	case s.startLimit == 0:
		s.startLimit, s.startInFlight, s.startFraction = c.limit, m.inFlight, fraction
		c.setLimit(min(c.limit, m.inFlight) * overloadFactor)
	case m.inFlight > maxSearchStep*s.startInFlight && c.limit > c.config.Min:
		c.setLimit(min(c.limit, m.inFlight) * overloadFactor * overloadFactor)
	case fraction < minRelief*s.startFraction:
		s.startLimit = 0
	default:
		c.setLimit(s.startLimit)
		*s = overloadState{baseline: fraction}
	}
	return true
}
