package workers

import (
	"testing"
	"time"

	"github.com/weir-limiter/weir/limiter"
)

func TestUpdateDegradation_DetectsEpisodeBetweenReports(t *testing.T) {
	var conn workerConn
	start := time.Now()
	for _, step := range []struct {
		second   int
		status   limiter.Status
		expected bool
	}{
		{0, limiter.Status{DegradedDecisions: 3}, false}, // from before this connection
		{1, limiter.Status{DegradedDecisions: 4}, true},
		{5, limiter.Status{DegradedDecisions: 4}, true},
		{6, limiter.Status{DegradedDecisions: 4}, false},
		{7, limiter.Status{DegradedDecisions: 9, Degraded: true, Cause: "Redis is unreachable"}, true},
		{8, limiter.Status{DegradedDecisions: 12}, false}, // the end of a reported episode
	} {
		conn.updateDegradationLocked(&step.status, start.Add(time.Duration(step.second)*time.Second))
		if conn.worker.Degraded != step.expected || (conn.worker.Cause != "") != step.expected {
			t.Errorf("second %d: Degraded = %t with cause %q, expected %t", step.second, conn.worker.Degraded, conn.worker.Cause, step.expected)
		}
	}
}
