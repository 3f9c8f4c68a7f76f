package adaptive

import "math"

// The set point, and the steps towards it.
const (
	// targetInflation keeps half of the knee queued in the backend. The number in flight varies by about its square
	// root across a large fleet, so from a knee of 16 that margin of two deviations keeps the backend busy.
	targetInflation = 1.5
	// maxUnsaturatedInflation is tolerated while the limit refuses nothing: a backend that has become twice as slow
	// may still have spare capacity, and only refusing requests would tell.
	maxUnsaturatedInflation = 2.5
	// maxIdleInflation is the highest inflation that is taken as a sample of the baseline.
	maxIdleInflation = 1.15
	// minStepFactor bounds one decrease, and is the step of a search.
	minStepFactor = 0.5
	// A step whose logarithm is below maxDampedStep is mostly sampling error, so only dampedGain of it is taken. The
	// step from an inflation of 1 is larger.
	maxDampedStep, dampedGain = 0.35, 0.3
	// minSettledStep is the relative change of the limit below which the next window starts at once.
	minSettledStep = 0.1
	// minSaturation is the fraction of refused requests from which throughput measures the backend, not the demand.
	minSaturation = 0.02
)

// The search.
const (
	// maxBaselineElasticity ends a search at the first step that starts below 1.5 knees: log2(1.5) = 0.58. Above the
	// knee the elasticity is 1, which is four times the error of two windows at searchError away.
	maxBaselineElasticity = 0.6
	// maxSearchStep is the largest ratio of two concurrencies from which an elasticity is computed.
	maxSearchStep = 0.75
	// kneeBand is the factor by which the estimated knee may move before a search. Within it the true inflation is
	// between 1.15 and 1.95.
	kneeBand = 1.3
	// kneeSmoothing is the weight of one window in the estimated knee. It cuts the error of a window to less than half,
	// and a doubling still leaves the band in two windows.
	kneeSmoothing = 0.3
	// kneeReferenceWindows are averaged for the center of the band.
	kneeReferenceWindows = 4
)

// The length of a window. Times are in seconds.
const (
	// minWindowDuration spans four reports of each worker, so that their timing changes a sum by about 5%.
	minWindowDuration = 0.3
	// minWindowResponses is the fewest from which a variance is estimated.
	minWindowResponses = 16
	// maxWindowResponses ends a window whatever its error, so that a heavy tail can't stop the controller.
	maxWindowResponses = 2000
	// regulationError and searchError are the relative standard errors at which a window ends.
	regulationError, searchError = 0.08, 0.05
	// clearDeviation is the number of standard errors from which a result needs no more samples.
	clearDeviation = 3
	// settlingLatencies is how many latencies pass before responses reflect a new limit: the excess drains, and then
	// the requests that follow it complete.
	settlingLatencies = 1.25
)

// Config is the parameters of a Controller.
type Config struct {
	Min, Max float64
	// PropagationDelay is the time, in seconds, for a limit to reach every worker and for their reports to return.
	PropagationDelay float64
}

// Controller moves one limit. It is not safe for concurrent use.
type Controller struct {
	config    Config
	limit     float64
	baselines baselines

	// window has been collected for duration seconds. Observations are discarded for settlingTime before it.
	window                 Window
	duration, settlingTime float64

	// previous is the last step of a search, or nil outside one.
	previous *measurement
	// knee is the smoothed estimate. kneeReference is the mean of its first referenceCount values after a search.
	knee, kneeReference, referenceCount float64
	hasSearched                         bool

	overload overloadState
	stall    stallState
}

// measurement is the summary of a window.
type measurement struct {
	// latency is the mean of the successful responses, and concurrency their mean number in flight.
	latency, concurrency float64
	// inFlight is the mean number of all requests in flight.
	inFlight                 float64
	inflation, relativeError float64
	refusedFraction          float64
}

func (m *measurement) estimateKnee() float64 { return m.concurrency / m.inflation }

// New returns a controller that starts at limit and has no baseline.
func New(config Config, limit float64) *Controller {
	c := &Controller{config: config}
	c.setLimit(limit)
	return c
}

// GetLimit returns the current limit, which may be fractional.
func (c *Controller) GetLimit() float64 { return c.limit }

// SetConfig changes the parameters, and keeps what has been learned.
func (c *Controller) SetConfig(config Config) {
	c.config = config
	c.setLimit(c.limit)
}

func (c *Controller) setLimit(limit float64) { c.limit = min(max(limit, c.config.Min), c.config.Max) }

// Observe adds the observations of the last elapsed seconds, and moves the limit if they complete a window.
func (c *Controller) Observe(observed *Window, elapsed float64) {
	c.respondToStall(observed, elapsed)
	if c.settlingTime > 0 {
		c.settlingTime -= elapsed
		return
	}
	c.window.add(observed)
	c.duration += elapsed
	if c.duration < minWindowDuration || c.window.Completed < minWindowResponses {
		return
	}
	m := c.measure()
	c.stall.latency = m.latency
	previousLimit := c.limit
	switch {
	case c.respondToOverload(&m):
	case !c.isConclusive(&m):
		return
	case c.previous != nil:
		c.continueSearch(&m)
	default:
		c.regulate(&m)
	}
	if math.Abs(c.limit/previousLimit-1) > minSettledStep {
		c.settlingTime = c.config.PropagationDelay + settlingLatencies*m.latency
	}
	c.window = Window{}
	c.duration = 0
}

func (c *Controller) measure() measurement {
	w := &c.window
	total := w.sumClasses()
	return measurement{
		latency: total.Latency / max(total.Count, 1), concurrency: total.Latency / c.duration, inFlight: w.SlotTime / c.duration,
		inflation: c.baselines.computeInflation(w), relativeError: w.computeRelativeError(),
		refusedFraction: w.Refused / (w.Refused + w.Completed),
	}
}

// isConclusive reports whether the window has enough samples for the decision that depends on it.
func (c *Controller) isConclusive(m *measurement) bool {
	switch {
	case c.window.Completed >= maxWindowResponses:
		return true
	case c.window.sumClasses().Count < minWindowResponses || c.duration < m.latency:
		return false
	case c.previous == nil:
		return m.relativeError <= regulationError || math.Abs(math.Log(m.inflation/targetInflation)) > clearDeviation*m.relativeError
	}
	distance := math.Abs(c.computeBaselineEvidence(m))
	return m.relativeError <= searchError || distance > 2*m.relativeError && m.relativeError <= 2*searchError
}

// regulate takes one step towards targetInflation, or starts a search.
func (c *Controller) regulate(m *measurement) {
	isSaturated := m.refusedFraction >= minSaturation
	// A growing limit passes through every inflation, so under saturation only sampling error is tolerated.
	if m.inflation <= maxIdleInflation && (!isSaturated || m.inflation <= 1+m.relativeError) {
		c.baselines.learn(&c.window, 1, math.Inf(1))
	} else {
		c.baselines.learn(&c.window, m.inflation, minBaselineSamples)
	}
	switch {
	case isSaturated && (!c.hasSearched || c.updateKnee(m)), !isSaturated && m.inflation > maxUnsaturatedInflation:
		c.stepDown(m)
	case m.refusedFraction > 0:
		factor := targetInflation / m.inflation
		if math.Abs(math.Log(factor)) < maxDampedStep {
			factor = math.Pow(factor, dampedGain)
		}
		c.setLimit(c.limit * min(max(factor, minStepFactor), c.overload.takeMaxGrowth()))
	case m.inFlight <= targetInflation*m.concurrency: // otherwise a queue is building up, which latency doesn't show yet
		// Poisson arrivals at 80% of the capacity exceed this headroom about once in 100,000 requests.
		headroom := 2*m.inFlight + 3*math.Sqrt(m.inFlight)
		c.setLimit(max(c.limit, min(headroom, c.limit*c.overload.takeMaxGrowth())))
		// With no knee measured yet, the baseline may drift with the load unnoticed.
		c.hasSearched = c.hasSearched && c.referenceCount > 0
	}
}

// updateKnee adds a saturated window to the estimated knee, and reports whether that has left its band.
func (c *Controller) updateKnee(m *measurement) (hasMoved bool) {
	knee := m.estimateKnee()
	if c.referenceCount == 0 {
		if m.inflation*maxIdleInflation < targetInflation {
			return false // the limit is still growing towards the knee
		}
		c.knee = knee
	}
	c.knee += kneeSmoothing * (knee - c.knee)
	if c.referenceCount < kneeReferenceWindows {
		c.referenceCount++
		c.kneeReference += (c.knee - c.kneeReference) / c.referenceCount
	}
	return c.knee > c.kneeReference*kneeBand || c.knee < c.kneeReference/kneeBand
}

// stepDown starts or continues a search.
func (c *Controller) stepDown(m *measurement) {
	isFirstStep := c.previous == nil
	c.previous = new(*m)
	// A limit that is not reached would take several steps to have an effect.
	factor := min(max(targetInflation/m.inflation, minStepFactor*minStepFactor), minStepFactor)
	if !isFirstStep {
		factor = minStepFactor // the inflation may be that of a slower backend
	}
	c.setLimit(min(c.limit, m.inFlight/maxSearchStep) * factor)
}

// computeBaselineEvidence is positive if the elasticity since the previous step is below maxBaselineElasticity. Its
// unit is a relative change of latency.
func (c *Controller) computeBaselineEvidence(m *measurement) float64 {
	return math.Log(m.inflation/c.previous.inflation) - maxBaselineElasticity*math.Log(m.concurrency/c.previous.concurrency)
}

func (c *Controller) continueSearch(m *measurement) {
	previous := c.previous
	isBelowKnee := m.concurrency <= maxSearchStep*previous.concurrency && c.computeBaselineEvidence(m) > 0
	// Latency that rises under a lower limit is a backend that is still getting slower.
	isDegrading := math.Log(m.inflation/previous.inflation) > minSettledStep+clearDeviation*m.relativeError
	if (!isBelowKnee || isDegrading) && m.refusedFraction > 0 && c.limit > c.config.Min {
		c.stepDown(m)
		return
	}
	c.baselines = baselines{}
	c.baselines.learn(&c.window, 1, math.Inf(1))
	c.previous = nil
	c.hasSearched = true
	c.referenceCount = 0
	// The throughput of the previous step, times the new baseline, is at most the knee.
	knee := min(previous.estimateKnee()*m.inflation, previous.inFlight)
	c.setLimit(max(c.limit, targetInflation*knee))
}
