package web

import (
	"strings"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/server/model"
)

func TestDescribeCompleteness(t *testing.T) {
	since := time.Date(2030, 5, 1, 12, 0, 0, 0, time.UTC)
	unsampled := []protocol.Sample{{Weight: 1}}
	for expected, list := range map[string]model.DecisionList{
		"Every decision":                     {Decisions: unsampled},
		"The latest 1":                       {Decisions: unsampled, Truncated: true},
		"may be missing":                     {Decisions: unsampled, Sampled: true},
		"these 1 represent about 40":         {Decisions: []protocol.Sample{{Weight: 40}}, Sampled: true},
		"before 2030-05-01 12:00:00 UTC are": {Expired: true, Since: since},
	} {
		actual := describeCompleteness(list)
		if !strings.Contains(actual, expected) || strings.Contains(actual, "Every") != (expected == "Every decision") {
			t.Errorf("describeCompleteness(%+v) = %q, expected it to contain %q", list, actual, expected)
		}
	}
}
