package wire_test

import (
	"slices"
	"testing"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
)

func TestParseUnits(t *testing.T) {
	expected := limiter.Units{{Name: "input_tokens", Amount: 20}, {Name: "tokens", Amount: 0}}
	if actual, err := wire.ParseUnits(" input_tokens = 20,, tokens=0"); err != nil || !slices.Equal(actual, expected) {
		t.Errorf("ParseUnits = %v, %v, expected %v", actual, err, expected)
	}
	for _, text := range []string{"500", "tokens", "tokens=-1", "tokens=1.5", "Tokens=1", "tokens=1,tokens=2", "tokens=1000000000000001"} {
		if actual, err := wire.ParseUnits(text); err == nil {
			t.Errorf("ParseUnits(%q) = %v, expected an error", text, actual)
		}
	}
}

// FuzzParseUnits checks that whatever a header may hold survives the bodies of a check and of a settlement.
func FuzzParseUnits(f *testing.F) {
	f.Add("tokens=500")
	f.Add("output_tokens=480, input_tokens=20")
	f.Add("a=1=2,")
	f.Fuzz(func(t *testing.T, text string) {
		units, err := wire.ParseUnits(text)
		if err != nil {
			return
		}
		request, err := wire.ParseCheck(wire.AppendCheck(nil, &limiter.Request{Units: units, IsEstimate: true}))
		if err != nil || !slices.Equal(request.Units, units) || !request.IsEstimate {
			t.Errorf("check = %+v, %v, expected an estimate of %v", request, err, units)
		}
		settlement, err := new(wire.Decoder).DecodeSettlement(wire.AppendSettlement(nil, limiter.Settlement{Ticket: "t", Units: units}))
		if err != nil || len(settlement.Units) != len(units) || !slices.Equal(units.Merge(settlement.Units), settlement.Units) {
			t.Errorf("settlement = %+v, %v, expected %v", settlement, err, units)
		}
	})
}
