package ticket

import (
	"reflect"
	"testing"

	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/rule"
)

func FuzzVerify(f *testing.F) {
	f.Add("acme", "plan", int64(340), "AAAAAAAAAAAAAAAAAAAAAAAAAAAA", uint(9))
	f.Add("\x00", "", int64(-1), "A", uint(0))
	secret, otherSecret := rule.SecretFrom("ours"), rule.SecretFrom("theirs")
	f.Fuzz(func(t *testing.T, tenant, ruleID string, number int64, forgery string, offset uint) {
		charge := Charge{
			RuleID: ruleID, Generation: number, Counter: hashtable.ID{Key: 1, HashTag: 2},
			Amount: number, Capacity: number, Multiplier: number, Location: AtWorker,
		}
		expected := Ticket{ID: uint64(number), Cost: number, Tenant: tenant, Charges: []Charge{charge}}
		text := string(expected.AppendSigned(nil, &secret))
		if actual, isValid := Verify(text, &secret); !isValid || !reflect.DeepEqual(actual, expected) {
			t.Fatalf("Verify = %+v, %v, expected %+v", actual, isValid, expected)
		}
		if actual, isValid := Verify(text, &otherSecret); isValid {
			t.Fatalf("Verify under another secret = %+v, expected it to fail", actual)
		}
		index := int(offset % uint(len(text)))
		for _, forged := range []string{forgery, text[:index], text[:index] + forgery + text[index+1:]} {
			if actual, isValid := Verify(forged, &secret); isValid && !reflect.DeepEqual(actual, expected) {
				t.Fatalf("Verify(%q) = %+v, expected it to fail", forged, actual)
			}
		}
	})
}
