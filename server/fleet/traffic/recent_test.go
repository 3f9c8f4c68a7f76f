package traffic

import (
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
	"github.com/weir-limiter/weir/server/model"
)

func TestListDecisions_ReportsWhyListIsIncomplete(t *testing.T) {
	type summary struct {
		count                       int
		sampled, truncated, expired bool
	}
	acme := newRefusal(0, "acme", "plan", 1)
	otherTenant := newRefusal(1, "initech", "plan", 1)
	for name, c := range map[string]struct {
		samples  []*protocol.Sample
		expected summary
	}{
		"Complete":              {[]*protocol.Sample{acme, acme, otherTenant}, summary{count: 2}},
		"OverLimit":             {[]*protocol.Sample{acme, acme, acme}, summary{count: 2, truncated: true}},
		"SampleOfAnotherTenant": {[]*protocol.Sample{acme, newRefusal(1, "initech", "plan", 8)}, summary{count: 1, sampled: true}},
		"SampleOfAnotherRule":   {[]*protocol.Sample{acme, newRefusal(1, "acme", "login", 8)}, summary{count: 1}},
		"Evicted":               {append(slices.Repeat([]*protocol.Sample{otherTenant}, 2*minRetainedSamples), acme), summary{expired: true}},
	} {
		history := NewHistory(nil)
		history.Add(&eventlog.Activity{Samples: c.samples}, testMinute)
		list := history.ListDecisions(model.Filter{Rule: "plan", Tenant: "acme"}, 2)
		if actual := (summary{len(list.Decisions), list.Sampled, list.Truncated, list.Expired}); actual != c.expected {
			t.Errorf("%s: list = %+v, expected %+v", name, actual, c.expected)
		}
	}
}

func TestListDecisions_OrdersDelayedSamplesByTime(t *testing.T) {
	history := NewHistory(nil)
	for _, second := range []int{5, 9, 2} {
		history.Add(&eventlog.Activity{Samples: []*protocol.Sample{newRefusal(second, "acme", "plan", 1)}}, testMinute)
	}
	var seconds []int
	for _, sample := range history.ListDecisions(model.Filter{}, 10).Decisions {
		seconds = append(seconds, sample.At.Second())
	}
	if expected := []int{9, 5, 2}; !slices.Equal(seconds, expected) {
		t.Errorf("seconds = %v, expected %v", seconds, expected)
	}
}
