// Package queue orders the requests that wait for a counter. It decides only whose turn it is: a waiter holds nothing
// of any limit, and runs its whole check again on its turn.
//
// Higher priorities go first. Within a priority, tenants take turns by weighted fair queueing: a request's finish tag
// is that of its tenant's last waiting request, or else that of the last request served, plus its cost divided by the
// tenant's weight. So a quiet tenant's request waits for about one request of each other tenant, however many they have.
package queue

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/rule"
)

// MaxWaiters bounds the requests in all queues of a worker. It leaves a third of the worker's connections to other checks.
const MaxWaiters = 20_000

// Request is what orders a waiter.
type Request struct {
	// Rank is the priority's, where 0 is the highest.
	Rank         int
	Tenant       uint64
	Weight, Cost float64
}

// Waiter is one request in a queue. Its methods are for the one goroutine that waits.
type Waiter struct {
	// Wake is notified when the waiter may have got its turn, or has been dropped.
	Wake wakeup.Signal

	set     *Set
	counter hashtable.ID
	request Request
	// Set.mu guards the rest.
	finishTag float64
	// hasPermit allows one attempt although the waiter is not the first.
	hasPermit, isDropped bool
}

// counterQueue is the waiters of one counter, in the order of their turns. It is never empty.
type counterQueue struct {
	waiters []*Waiter
	// servedTags has, by rank, the finish tag of the last request served.
	servedTags [4]float64
}

// Set is all the queues of a worker. The zero value is empty. It is safe for concurrent use.
type Set struct {
	waiterCount atomic.Int32

	mu       sync.Mutex
	queues   map[hashtable.ID]*counterQueue
	isClosed bool
}

// Result says what became of a request that tried to enter a queue.
type Result int

// The results.
const (
	Entered Result = iota
	Full
	TooLate
)

// HasWaiterAhead reports whether a new request with the given rank would overtake a waiter.
func (s *Set) HasWaiterAhead(counter hashtable.ID, rank int) bool {
	if s.waiterCount.Load() == 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[counter]
	return q != nil && q.waiters[0].request.Rank <= rank
}

// Enter adds a waiter, unless canWait rejects the cost of the requests ahead of it. In a queue of maxSize it replaces
// the last waiter, if it comes before that one. The caller must call Leave on a waiter that it gets.
func (s *Set) Enter(counter hashtable.ID, request Request, maxSize int, canWait func(costAhead float64) bool) (*Waiter, Result) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := cmp.Or(s.queues[counter], &counterQueue{})
	w := &Waiter{Wake: wakeup.NewSignal(), set: s, counter: counter, request: request, finishTag: q.computeFinishTag(request)}
	index, costAhead := 0, 0.0
	for ; index < len(q.waiters) && !w.isBefore(q.waiters[index]); index++ {
		costAhead += q.waiters[index].request.Cost
	}
	isFull := len(q.waiters) >= maxSize || s.waiterCount.Load() >= MaxWaiters
	switch {
	case s.isClosed || isFull && index == len(q.waiters):
		return nil, Full
	case !canWait(costAhead):
		return nil, TooLate
	}
	q.waiters = slices.Insert(q.waiters, index, w)
	s.waiterCount.Add(1)
	if s.queues == nil {
		s.queues = map[hashtable.ID]*counterQueue{}
	}
	s.queues[counter] = q
	if isFull {
		s.dropLocked(q.waiters[len(q.waiters)-1])
	}
	return w, Entered
}

func (q *counterQueue) computeFinishTag(request Request) float64 {
	startTag := q.servedTags[request.Rank]
	for _, other := range slices.Backward(q.waiters) {
		if other.request.Rank == request.Rank && other.request.Tenant == request.Tenant {
			startTag = max(startTag, other.finishTag)
			break
		}
	}
	return startTag + request.Cost/request.Weight
}

func (w *Waiter) isBefore(other *Waiter) bool {
	return cmp.Or(cmp.Compare(w.request.Rank, other.request.Rank), cmp.Compare(w.finishTag, other.finishTag)) < 0
}

// TakeTurn reports whether w may run its check now, and whether it was dropped for an earlier request or by Close.
func (w *Waiter) TakeTurn() (hasTurn, isDropped bool) {
	w.set.mu.Lock()
	defer w.set.mu.Unlock()
	if w.isDropped {
		return false, true
	}
	hasTurn = w.hasPermit || w.set.queues[w.counter].waiters[0] == w
	w.hasPermit = false
	return hasTurn, false
}

// Leave removes w. If it was served, the waiters that fit in the remaining balance run their checks concurrently, so
// that a round trip to the store doesn't bound the rate of a queue.
func (w *Waiter) Leave(isServed bool, remaining float64) {
	s := w.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if w.isDropped {
		return
	}
	q := s.removeLocked(w)
	if !isServed {
		return
	}
	q.servedTags[w.request.Rank] = max(q.servedTags[w.request.Rank], w.finishTag)
	for _, next := range q.waiters {
		remaining -= next.request.Cost
		if remaining < 0 {
			break
		}
		next.hasPermit = true
		next.Wake.Notify()
	}
}

// removeLocked also wakes the waiter that becomes the first.
func (s *Set) removeLocked(w *Waiter) *counterQueue {
	q := s.queues[w.counter]
	index := slices.Index(q.waiters, w)
	q.waiters = slices.Delete(q.waiters, index, index+1)
	s.waiterCount.Add(-1)
	if len(q.waiters) == 0 {
		delete(s.queues, w.counter)
	} else if index == 0 {
		q.waiters[0].Wake.Notify()
	}
	return q
}

func (s *Set) dropLocked(w *Waiter) {
	s.removeLocked(w)
	w.isDropped = true
	w.Wake.Notify()
}

// Notify wakes the first waiter of a counter whose balance has grown.
func (s *Set) Notify(counter hashtable.ID) {
	if s.waiterCount.Load() == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if q := s.queues[counter]; q != nil {
		q.waiters[0].Wake.Notify()
	}
}

// Close drops every waiter. Each queue is full from then on.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isClosed = true
	for _, q := range s.queues {
		for len(q.waiters) > 0 {
			s.dropLocked(q.waiters[len(q.waiters)-1])
		}
	}
}

// Stats is the cumulative activity of one rule's queues.
type Stats struct {
	// WaitingCount is the number of requests that wait now.
	WaitingCount atomic.Int64
	// FinishedCount is the number that have left a queue, and WaitMicros the sum of their waits.
	FinishedCount, WaitMicros atomic.Int64
}

// StatsByRule has the Stats of each rule that has queued a request. The zero value is empty.
type StatsByRule struct{ byID sync.Map }

// Get returns the stats of r.
func (s *StatsByRule) Get(r *rule.Rule) *Stats {
	stats, isKnown := s.byID.Load(r.ID)
	if !isKnown {
		stats, _ = s.byID.LoadOrStore(r.ID, new(Stats))
	}
	return stats.(*Stats)
}

// RetainOnly forgets the rules that exists rejects.
func (s *StatsByRule) RetainOnly(exists func(ruleID string) bool) {
	for id := range s.byID.Range {
		if !exists(id.(string)) {
			s.byID.Delete(id)
		}
	}
}
