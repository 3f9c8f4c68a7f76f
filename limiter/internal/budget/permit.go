package budget

import "github.com/weir-limiter/weir/limiter/internal/algorithm"

// In a large fleet, 5% of a capacity divided by all workers is less than one request, although most counters are used
// by few of them. The store therefore has a semaphore of MaxPermits permits for such a counter. A worker that holds one
// has the budget of a worker without fresh state in a fleet of MaxPermits, and any other has none. So the budgets still
// add up to 5% of the capacity, however many workers the counter reaches.

// MaxPermits is how many workers may have a budget on such a counter at once. It covers a counter on five workers that
// all renew together. More would give each a smaller budget, and so cause more reports.
const MaxPermits = 10

// ComputePermitBudget returns the budget of a permit's holder. available is the balance before its unreported usage.
// The result is 0 if the limit is too small for MaxPermits budgets of one request.
func ComputePermitBudget(limit *algorithm.Limit, available float64) float64 {
	return ComputeWithoutState(ComputeInitial(limit, MaxPermits), available, MaxPermits)
}

// NeedsPermit reports whether a permit is the only way to a budget on a counter that reach workers may be using.
func NeedsPermit(limit *algorithm.Limit, reach float64) bool {
	return reach > MaxPermits && ComputeInitial(limit, reach) == 0 && ComputeInitial(limit, MaxPermits) > 0
}
