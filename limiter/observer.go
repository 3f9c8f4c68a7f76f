package limiter

import "github.com/weir-limiter/weir/rule"

// Observer is notified of every decision, on the goroutine that made it. It must be quick and never block.
type Observer interface {
	// Decided is called once per request, and once per part of a batch, but not for a peek.
	// The event and the request's strings are reused afterwards: clone what you keep.
	Decided(*Event)
	// Corrected is called for each rule whose charge a settlement or a refund changed.
	Corrected(Correction)
}

// Event is one decision, with what led to it.
type Event struct {
	// Subject holds the request's attributes, normalized.
	Subject   *rule.Subject
	RequestID string
	Cost      int64
	Decision  *Decision
	// Rules has an entry for each rule that applied, shadow rules included.
	Rules []Outcome
	// Stripe tends to differ between goroutines that run at the same time: use it to pick a lock.
	Stripe uint32
}

// Outcome is what one rule made of a request.
type Outcome struct {
	// Rule has its defaults filled in. It is immutable, and stays the same pointer until the rule is edited.
	Rule *rule.Rule
	// Counter identifies the rule's counter for this subject, the same on every worker.
	Counter uint64
	// Attributes is set where a rule with a unit charges or corrects a request. It has the rule's per attributes other
	// than the tenant, such as "model=large", with credentials as fingerprints.
	Attributes string
	// Charged is what was spent: nothing when the request was refused, or when a shadow rule would refuse it.
	Charged int64
	// Attempted is what the request costs under the rule, whether or not it was admitted.
	Attempted int64
	// Limit is the subject's limit, and Remaining what this worker believes is left of it.
	Limit, Remaining int64
	// Refusal is set when the rule refused, or would have if it weren't a shadow.
	Refusal Reason
}

// Correction is a change to an earlier charge.
type Correction struct {
	Rule   string
	Tenant string
	// Change is negative for a refund.
	Change int64
	// Outcome has the rule, the counter, the limit under which it was charged, and the balance after the change.
	Outcome Outcome
}
