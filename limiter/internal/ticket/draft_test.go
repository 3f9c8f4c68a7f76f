package ticket

import (
	"testing"
	"unsafe"

	"github.com/weir-limiter/weir/limiter/internal/units"
	"github.com/weir-limiter/weir/rule"
)

func TestDraft_SignsTicketAsItWasSet(t *testing.T) {
	secret := rule.SecretFrom("ours")
	tenant := []byte("acme")
	original := Ticket{
		ID: 7, Cost: 3, Tenant: unsafe.String(&tenant[0], len(tenant)), Units: units.List{{Name: "tokens", Amount: 5}},
		Charges: []Charge{{RuleID: "plan", Price: &units.Price{Unit: "tokens"}}},
	}
	expected := string(original.AppendSigned(nil, &secret))
	var draft Draft
	draft.Set(&original, &secret)

	copy(tenant, "next")
	clear(original.Units)
	clear(original.Charges)
	clear(secret[:])
	if actual := draft.Sign(); actual != expected {
		t.Errorf("Sign = %q, expected %q", actual, expected)
	}
}

func TestDraft_IsEmptyAfterReset(t *testing.T) {
	var draft Draft
	draft.Set(&Ticket{ID: 7}, new(rule.Secret))
	draft.Reset()
	if actual := draft.Sign(); actual != "" {
		t.Errorf("Sign = %q, expected no ticket", actual)
	}
}
