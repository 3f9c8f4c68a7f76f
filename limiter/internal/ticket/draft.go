package ticket

import "github.com/weir-limiter/weir/rule"

// Draft is a ticket that has not been signed yet. Most requests of a middleware are never settled, and copying a
// ticket costs a fraction of signing it. The zero value is empty.
type Draft struct {
	ticket Ticket
	// tenant replaces ticket.Tenant, which may point into a buffer that is reused.
	tenant []byte
	secret rule.Secret
	isSet  bool
}

// Reset empties d, and keeps its buffers.
func (d *Draft) Reset() { d.isSet = false }

// Set copies t, and the secret under which to sign it.
func (d *Draft) Set(t *Ticket, secret *rule.Secret) {
	charges := append(d.ticket.Charges[:0], t.Charges...)
	amounts := append(d.ticket.Units[:0], t.Units...)
	d.ticket = *t
	d.ticket.Charges = charges
	d.ticket.Units = amounts
	d.tenant = append(d.tenant[:0], t.Tenant...)
	d.secret = *secret
	d.isSet = true
}

// Sign returns the text form of the ticket, or "" if none was set.
func (d *Draft) Sign() string {
	if !d.isSet {
		return ""
	}
	d.ticket.Tenant = string(d.tenant)
	buffer := make([]byte, 0, 512) // stays on the stack, and holds about five charges
	return string(d.ticket.AppendSigned(buffer, &d.secret))
}
