// Package adaptive finds the concurrency limit of a backend from its responses. It has no I/O, clock or lock.
//
// # Model
//
// A backend serves c requests at once, each in a baseline latency b, and queues the others. With N in flight:
//
//	throughput X = min(N, c) / b
//	latency    R = b * max(1, N/c)
//
// c is the knee: below it a lower limit costs throughput, and above it a higher limit only adds latency. By Little's
// law N = X*R, so above the knee X*b = c, and the inflation R/b equals N/c.
//
// # Regulation
//
// The controller holds the inflation at targetInflation. Multiplying the limit by targetInflation/inflation gets there
// in one step from any point above the knee. Below the knee the inflation is 1, so the limit grows geometrically, but
// only while it is in use.
//
// Endpoints differ in latency, so each endpoint class i has its own baseline, and the inflation of a window is
// sum(latency) / sum(count_i * b_i). A change of the mix moves both sums alike. Errors are in neither.
//
// # Search
//
// Above the knee R = N/X for every b, so no measurement there reveals b, and a wrong b is a stable state. Finding it
// takes a visit below the knee: the search halves the limit until the elasticity d(ln R)/d(ln N) falls from 1 to below
// maxBaselineElasticity, and takes that latency as b. Only its last step costs throughput.
//
// A search is never periodic. Under saturation X = c/b, so a change of c or b alone moves the estimated knee X*b. A
// search starts at the first saturation, and when that estimate leaves a band around its value after the last search.
// If c and b change in proportion and b falls, throughput and latency stay as they were, and nothing needs correcting.
//
// # Overload responses
//
// A backend without a queue answers 503 at a constant latency. Such responses lower the limit to just under the
// concurrency that the backend held. If a much lower concurrency doesn't make them rarer, load is not their cause, and
// their rate becomes a baseline too.
package adaptive
