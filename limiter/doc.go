// Package limiter is Weir's engine: it decides whether a request is within its limits.
//
// A [Limiter] keeps its counters in process, where they are exact. Given a [Store] it shares them with
// a fleet, and still decides most requests without waiting for it.
//
// The rest of this comment is for maintainers. docs/synchronization.md has the formulas and the error bound.
//
// # Layers
//
// Each internal package imports only those above it, and is the only owner of its state and locks.
//
//	algorithm, hashtable, clock    arithmetic, 32-byte entries, time
//	adaptive, slots                the controller of an adaptive limit; the slots that a worker holds for it
//	storeproto, overload, ticket   messages to the store, shedding and shares, signed charges
//	units, bans                    amounts and prices; the table of bans and its replication
//	ruleset, budget                compiled rules and counter IDs; the local-budget formulas
//	counters                       shards and their locks, replicas, sync state, eviction, snapshots
//	storesync                      batches, circuit breakers, timeouts, membership, resync
//	limiter                        the public API, and the pipeline of a check
//
// The pipeline is match.go, evaluate.go (with evaluate_shared.go and round_trip.go), then build_decision.go.
//
// # Invariants
//
//   - Rules are an immutable set behind an atomic pointer. Matching costs what matches, not what exists.
//   - A local check reads the clock once, allocates nothing and starts no goroutine.
//   - A check is charged to all its rules or to none.
//   - Only refill, a refund or a reset reduces usage.
//   - A replica's balance is an upper bound, so a refusal by a replica is never wrong, barring a refund or reset.
//   - strict is auto with no local budget, and eventual is auto that never waits: there is one mechanism.
//   - In a fleet too large for every worker to have a budget, only the holders of a counter's permits have one.
//   - Batches are idempotent, and the store is never scanned.
//
// # States of a match
//
// A ruleMatch has two state variables. roundTrip is the progress of its operation in the store:
//
//	tripNone ──▶ tripNeeded ──▶ tripUnanswered ──▶ tripGranted or tripRefused
//	      evaluate          send              reply in time
//
// source is what decided it, and each evaluation sets it anew:
//
//	source             when                                         what an admission charges
//	sourceNone         a limit of 0, a cost of 0, a full table      nothing
//	sourceLocal        the counter is not shared                    the counter
//	sourceBudget       the local budget suffices                    the replica, reported later
//	sourceStore        tripGranted or tripRefused                   nothing: the store has
//	sourceShare        tripUnanswered, and the store is only slow   the replica, reported at once
//	sourceFailureMode  the circuit breaker is open, or a stall      the replica, reported afterwards
//	sourcePool         the limit adapts, or a share of slots refuses  the worker's pool of slots
//
// # Goroutines
//
// A check runs on its caller's goroutine. One goroutine sweeps the counters. With a store, there is also one per
// store shard, one for resyncs, one that replicates bans, and one that inspects the servers.
//
// # Lock order
//
//  1. Limiter.applyMu
//  2. counter shard locks, in the order of their indexes
//  3. the set of pools, then one pool
//  4. storesync's startMu, then a shard client's mu
//
// All other locks are leaves. No lock is held during I/O or while an [Observer] runs.
package limiter
