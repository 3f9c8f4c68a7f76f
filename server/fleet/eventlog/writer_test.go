package eventlog

import (
	"context"
	"log/slog"
	"testing"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/store/storetest"
)

func TestWriter_FailedFlushKeepsActivity(t *testing.T) {
	db := storetest.Open(t, storetest.NewSQLitePath(t))
	writer := NewWriter(db, "server")
	writer.AddActivity(Activity{Samples: []*protocol.Sample{{Weight: 1}}, QuotaReadings: []*protocol.Sample{{}}, Resets: []Reset{{}}})
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := writer.Flush(canceled, nil, nil); err == nil {
		t.Fatal("error = nil, expected a canceled flush to fail")
	}
	for range 2 {
		testenv.RequireNoError(t, writer.Flush(t.Context(), nil, nil))
	}
	var actual [3]int
	handler := Handler{OnActivity: func(activity *Activity, _ bool) {
		actual[0] += len(activity.Samples)
		actual[1] += len(activity.QuotaReadings)
		actual[2] += len(activity.Resets)
	}}
	testenv.RequireNoError(t, NewReader(db, "server", handler, slog.Default()).ReadNewEntries(t.Context()))
	if expected := [3]int{1, 1, 1}; actual != expected {
		t.Errorf("samples, readings and resets = %v, expected %v", actual, expected)
	}
}
