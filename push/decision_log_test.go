package push

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

func TestDecisionLog_BlockedOutputDropsAndCountsLines(t *testing.T) {
	const key, refusalCount = "sk_live_0123456789abcdef", 10_000
	reader, writer := io.Pipe()
	agent, err := NewAgent(Config{DecisionLog: writer})
	testenv.RequireNoError(t, err)
	engine := limiter.New(limiter.Config{Observer: agent})
	testenv.RequireNoError(t, engine.SetRules(rule.Rule{ID: "plan", Scope: rule.ScopeKey, Limit: 1, Window: "30d"}))
	agent.Start(engine)
	defer agent.Close(t.Context())
	defer engine.Close(t.Context())
	for range 1 + refusalCount {
		_, err := engine.Check(t.Context(), limiter.Request{Key: key, Endpoint: "/v1?token=secret"})
		testenv.RequireNoError(t, err)
	}
	lineCount := 0
	droppedCount := 0
	for lines := bufio.NewScanner(reader); lineCount+droppedCount < refusalCount && lines.Scan(); {
		var line struct {
			Rule, Outcome string
			Dropped       int
		}
		testenv.RequireNoError(t, json.Unmarshal(lines.Bytes(), &line))
		droppedCount += line.Dropped
		if line.Dropped > 0 {
			continue
		}
		lineCount++
		if line.Rule != "plan" || line.Outcome != "limit" || strings.Contains(lines.Text(), key) || strings.Contains(lines.Text(), "secret") {
			t.Fatalf("line = %s, expected a refusal by plan without secrets", lines.Text())
		}
	}
	if droppedCount == 0 || lineCount+droppedCount != refusalCount {
		t.Errorf("%d lines and %d dropped, expected some dropped and %d in all", lineCount, droppedCount, refusalCount)
	}
}
