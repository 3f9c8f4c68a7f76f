package rule_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule"
)

func TestQueue_Validation(t *testing.T) {
	for queue, expected := range map[string]string{
		`{"max_wait":"0.5 s","max_size":200}`: "waits up to 500ms",
		`{"max_size":200}`:                    "queue.max_wait",
		`{"max_wait":"day"}`:                  "from 1ms to 30s",
		`{"max_wait":"31s"}`:                  "from 1ms to 30s",
		`{"max_wait":500}`:                    "such as 500ms",
		`{"max_wait":"1s","max_size":10001}`:  "from 1 to 10000",
		`{"max_wait":"1s","size":1}`:          "unknown field",
	} {
		var r rule.Rule
		err := json.Unmarshal([]byte(`{"id":"r","scope":"global","limit":1,"window":"1s","queue":`+queue+`}`), &r)
		if err == nil {
			r, err = r.Normalize(new(rule.NewSecret()))
		}
		actual := r.Describe()
		if err != nil {
			actual = err.Error()
		}
		if !strings.Contains(actual, expected) {
			t.Errorf("queue %s: result = %q, expected %q in it", queue, actual, expected)
		}
	}
}
