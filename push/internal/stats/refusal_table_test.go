package stats

import (
	"net/netip"
	"runtime"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestRecordDecision_FloodOfNewAddressesLevelsOff(t *testing.T) {
	const refusalsPerMinute, minuteCount = 20_000, 8
	recorder := NewRecorder(false)
	now := time.Unix(0, 0)
	collector := NewCollector(recorder, now)
	closed := rule.Rule{ID: "closed", Scope: rule.ScopeIP, Window: "1m"}.WithDefaults()
	var subject rule.Subject
	event := &limiter.Event{
		Subject: &subject, Decision: &limiter.Decision{Rule: closed.ID, Reason: limiter.OverLimit},
		Rules: []limiter.Outcome{{Rule: &closed, Attempted: 1, Refusal: limiter.OverLimit}},
	}
	address := netip.MustParseAddr("10.0.0.0")
	var heapBytes [minuteCount]uint64
	for minute := range minuteCount {
		for range refusalsPerMinute {
			address = address.Next()
			subject.IP = address.String()
			event.Rules[0].Counter++
			recorder.RecordDecision(event)
		}
		now = now.Add(time.Minute)
		rows := collector.CollectTraffic(now, 1).Refusals
		collector.CollectDemand(false)
		expectedRowCount := protocol.MaxRefusalRows[protocol.BySubject] + protocol.MaxRefusalRows[protocol.ByCounter] + 1
		if last := rows[len(rows)-1]; len(rows) != expectedRowCount || last.Count != int64(refusalsPerMinute-expectedRowCount+1) {
			t.Fatalf("%d rows, the last with %d refusals, expected %d rows that sum to %d", len(rows), last.Count, expectedRowCount, refusalsPerMinute)
		}
		heapBytes[minute] = measureLiveHeap()
	}
	runtime.KeepAlive(collector)
	t.Logf("live heap by minute: %v", heapBytes)
	// Both sets of buffers have grown by the third minute. One retained minute would add over 3 MB.
	if growth := int64(heapBytes[minuteCount-1] - heapBytes[2]); growth > 1<<20 {
		t.Errorf("the heap grew by %d bytes after the third minute, expected at most 1 MiB", growth)
	}
}

func measureLiveHeap() uint64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return memory.HeapAlloc
}
