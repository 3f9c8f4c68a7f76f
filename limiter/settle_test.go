package limiter_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestSettle_LateRefundGoesToChargedWindow(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 2, "10s"))
		time.Sleep(9 * time.Second)
		refund := limiter.Settlement{Ticket: f.expectAllowed(newTicketRequest(1)).Ticket, Status: 503}
		time.Sleep(2 * time.Second)
		f.expectAllowed(alice)
		expectEqual(f, "counted of two settlements", [2]bool{f.settle(refund), f.settle(refund)}, [2]bool{true, false})
		f.expectAdmitted(1, 3, alice)
	})
}

func TestSettle_CostBelowEstimate(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 1000, "1d"))
		admitted := f.checkConcurrently(5, newTicketRequest(400))
		expectEqual(f, "admitted", len(admitted), 2)
		f.settle(limiter.Settlement{Ticket: admitted[0].Ticket, Cost: new(int64(100))})
		f.expectAdmitted(0, 3, newCostRequest(501))
		f.expectAllowed(newCostRequest(500))
	})
}

func TestSettle_CostAboveEstimateBecomesDebt(t *testing.T) {
	for _, algorithm := range []rule.Algorithm{rule.TokenBucket, rule.FixedWindow} {
		forEachBackend(t, func(f *fixture) {
			f.setRules(newKeyRule(algorithm, 10, "10s"))
			f.settle(limiter.Settlement{Ticket: f.expectAllowed(newTicketRequest(1)).Ticket, Cost: new(int64(30))})
			f.expectRefused(newCostRequest(10), limiter.OverLimit, 30)
		})
	}
}

func TestSettle_RetryableStatusRefundsOnlyPlanRules(t *testing.T) {
	for status, refunded := range map[int]int64{200: 0, 429: 0, 500: 1, 501: 0, 502: 1, 503: 1, 504: 1, 505: 0} {
		for _, b := range []backend{inProcess, cluster} {
			observer := &countingObserver{charged: map[string]int64{}}
			b.run(t, limiter.Config{Observer: observer}, func(f *fixture) {
				capacity := newHourlyRule("capacity", rule.ScopeGlobal, 9)
				abuse := newHourlyRule("abuse", rule.ScopeKey, 9)
				capacity.Purpose = rule.Capacity
				abuse.Purpose = rule.Abuse
				f.setRules(newHourlyRule("plan", rule.ScopeKey, 1), capacity, abuse)
				f.settle(limiter.Settlement{Ticket: f.expectAllowed(newTicketRequest(1)).Ticket, Status: status})
				expectEqual(f, "net charges", [3]int64{observer.charged["plan"], observer.charged["capacity"], observer.charged["abuse"]}, [3]int64{1 - refunded, 1, 1})
				f.expectAdmitted(int(refunded), 2, alice)
			})
		}
	}
}

func TestSettle_RefundBeforeReport(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newHourlyRule("plan", rule.ScopeKey, 1000))
		ticket := f.expectAllowed(newTicketRequest(5)).Ticket
		expectEqual(f, "Status.Waits", f.workers[f.callCount%3].Status().Waits, 0)
		f.settle(limiter.Settlement{Ticket: ticket, Status: 503})
		for _, l := range f.workers[:2] {
			expectEqual(f, "error of Close", l.Close(background), nil)
		}
		explanation, _ := f.workers[2].Explain(background, alice)
		expectEqual(f, "Remaining", explanation.Rules[0].Remaining, 1000)
	})
}

func TestSettle_LocalSlotOnAnotherWorker(t *testing.T) {
	strict.run(t, limiter.Config{}, func(f *fixture) {
		r := newKeyRule(rule.Concurrency, 1, "1m")
		r.Consistency = rule.Local
		f.setRules(r)
		first := f.expectAllowed(alice)
		f.expectAdmitted(2, 5, alice)
		f.nextWorker()
		f.settle(limiter.Settlement{Ticket: first.Ticket})
		time.Sleep(200 * time.Millisecond)
		f.expectAdmitted(1, 6, alice)
	})
}

func TestSettle_AlteredOrExpiredTicket(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newHourlyRule("plan", rule.ScopeKey, 1))
		ticket := f.expectAllowed(newTicketRequest(1)).Ticket
		for i := range ticket {
			altered := []byte(ticket)
			altered[i] = 'A'
			if ticket[i] == 'A' {
				altered[i] = 'B'
			}
			for _, text := range []string{string(altered), ticket[:i]} {
				if _, err := f.nextWorker().Settle(background, limiter.Settlement{Ticket: text, Status: 503}); !errors.Is(err, limiter.ErrBadTicket) {
					f.Fatalf("Settle(%q): error = %v, expected ErrBadTicket", text, err)
				}
			}
		}
		time.Sleep(16 * time.Minute)
		_, err := f.nextWorker().Settle(background, limiter.Settlement{Ticket: ticket, Status: 503})
		expectEqual(f, "error", err, limiter.ErrExpiredTicket)
		f.expectAdmitted(0, 1, alice)
	})
}

func TestRefund_CappedAtCapacity(t *testing.T) {
	forEachRateAlgorithm(t, func(f *fixture, algorithm rule.Algorithm) {
		f.setRules(newKeyRule(algorithm, 5, "1h"))
		f.expectAdmitted(5, 5, alice)
		expectEqual(f, "error", f.nextWorker().Refund(background, newCostRequest(2)), nil)
		f.expectAdmitted(2, 5, alice)
		expectEqual(f, "error", f.nextWorker().Refund(background, newCostRequest(1000)), nil)
		f.expectAdmitted(5, 9, alice)
	})
}

func TestSettle_RefundEndsCachedRefusals(t *testing.T) {
	strict.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newHourlyRule("plan", rule.ScopeKey, 1))
		ticket := f.expectAllowed(newTicketRequest(1)).Ticket
		f.expectAdmitted(0, 100, alice)
		f.settle(limiter.Settlement{Ticket: ticket, Status: 500})
		f.workers = f.workers[(f.callCount+1)%3:][:1]
		for waited := time.Duration(0); !f.check(alice).Allowed; waited += time.Millisecond {
			time.Sleep(time.Millisecond)
			if waited > 500*time.Millisecond {
				f.Fatalf("refused %s after the refund, expected an admission within 500ms", waited)
			}
		}
	})
}

func TestSettle_CostOnAnotherWorkerLimitsChecks(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 100000, rule.Day))
		actual := int64(5000)
		admitted := int64(0)
		for range 400 {
			if d, _ := f.workers[0].Check(background, newTicketRequest(1)); d.Allowed {
				admitted += actual
				if _, err := f.workers[1].Settle(background, limiter.Settlement{Ticket: d.Ticket, Cost: &actual}); err != nil {
					f.Fatal(err)
				}
			}
			time.Sleep(time.Second)
		}
		if admitted > 110000 {
			f.Fatalf("admitted cost = %d, expected at most 110000", admitted)
		}
	})
}

func TestSettle_CountsOnceAfterRuleDeletion(t *testing.T) {
	strict.run(t, limiter.Config{}, func(f *fixture) {
		a := newKeyRule(rule.FixedWindow, 100, "1h")
		b := newKeyRule(rule.FixedWindow, 100, "1d")
		f.setRules(a, b)
		actual := int64(40)
		settlement := limiter.Settlement{Ticket: f.expectAllowed(newTicketRequest(1)).Ticket, Cost: &actual}
		f.settle(settlement)
		f.setRules(b)
		expectEqual(f, "counted again", f.settle(settlement), false)
		f.expectAdmitted(60, 100, alice)
	})
}

func TestSettle_LongLeaseOutlivesOtherTickets(t *testing.T) {
	inProcess.run(t, limiter.Config{}, func(f *fixture) {
		slots := newKeyRule(rule.Concurrency, 4, "2h")
		slots.Match = rule.Match{"key": {"alice"}}
		f.setRules(slots, newKeyRule(rule.FixedWindow, 100, "1d"))
		long := limiter.Settlement{Ticket: f.expectAllowed(alice).Ticket, Status: 503}
		for _, first := range []bool{true, false} {
			for range 40 {
				f.settle(limiter.Settlement{Ticket: f.expectAllowed(limiter.Request{Key: "bob", WantTicket: true}).Ticket})
				time.Sleep(time.Minute)
			}
			expectEqual(f, "counted", f.settle(long), first)
		}
	})
}

func TestSettle_SlidingWindowRepaysDebt(t *testing.T) {
	forEachBackend(t, func(f *fixture) {
		f.setRules(newKeyRule(rule.SlidingWindow, 20, "1m"))
		actual := int64(160)
		f.settle(limiter.Settlement{Ticket: f.expectAllowed(newTicketRequest(1)).Ticket, Cost: &actual})
		f.expectAdmitted(0, 100, alice)
		f.expectRefused(alice, limiter.OverLimit, 483)
		time.Sleep(483 * time.Second)
		f.expectAllowed(alice)
	})
}

func FuzzSettle(f *testing.F) {
	// The secret is random, so the tickets of other fuzzing processes are invalid here.
	l := limiter.New(limiter.Config{MaxKeys: 100})
	defer func() { _ = l.Close(background) }()
	if err := l.SetRules(newHourlyRule("plan", rule.ScopeKey, 1)); err != nil {
		f.Fatal(err)
	}
	decision, err := l.Check(background, newTicketRequest(1))
	if err != nil {
		f.Fatal(err)
	}
	issued := decision.Ticket
	f.Add(uint(0), uint(0), "")
	f.Add(uint(0), uint(1), "")
	f.Add(uint(9), uint(4), "----")
	f.Add(uint(len(issued)), uint(0), "AA")
	// Base64 ignores line breaks.
	removeLineBreaks := strings.NewReplacer("\r", "", "\n", "")
	f.Fuzz(func(t *testing.T, offset, length uint, replacement string) {
		start := min(offset, uint(len(issued)))
		end := start + min(length, uint(len(issued))-start)
		ticket := issued[:start] + replacement + issued[end:]
		_, err := l.Settle(background, limiter.Settlement{Ticket: ticket})
		if isIssued := removeLineBreaks.Replace(ticket) == issued; errors.Is(err, limiter.ErrBadTicket) == isIssued {
			t.Fatalf("Settle(%q): error = %v, expected ErrBadTicket for any ticket but %q", ticket, err, issued)
		}
	})
}

func TestPeek_SeesSettlementAtAnotherWorker(t *testing.T) {
	autoThreeWorkers.run(t, limiter.Config{}, func(f *fixture) {
		f.setRules(newKeyRule(rule.FixedWindow, 1500, "1d"))
		decision := f.expectAllowed(newTicketRequest(10))
		f.settle(limiter.Settlement{Ticket: decision.Ticket, Cost: new(int64(340))})
		time.Sleep(time.Minute)
		for range f.workers {
			remaining := f.expectAllowed(limiter.Request{Key: "alice", Peek: true}).Remaining
			// The first worker has not reported its 10, which is below 2% of the limit.
			if remaining < 1160 || remaining > 1170 {
				f.Errorf("Remaining = %d, expected 1160 to 1170", remaining)
			}
		}
	})
}
