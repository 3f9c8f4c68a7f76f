package push

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push/internal/datafile"
	"github.com/weir-limiter/weir/rule"
)

func TestRuleSyncer_UnusableSavedRulesLeaveLimiterUnready(t *testing.T) {
	for _, content := range []string{``, `{"version":1,"content":{"revi`, `{}`, `{"version":2,"content":{"revision":1}}`} {
		synctest.Test(t, func(t *testing.T) {
			dataDir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dataDir, rulesFileName), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
			server := newPipeServer(t)
			agent := server.startAgent(dataDir)
			if agent.Limiter().Ready() {
				t.Errorf("%q: Ready = true, expected false", content)
			}
			server.pushRules(server.acceptConn(), nil, newRuleSet(1, 10))
			expectLimit(t, agent, 10)
		})
	}
}

func TestRuleSyncer_InvalidRevisionIsReportedAndSkipped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newPipeServer(t)
		agent := server.startAgent("")
		conn := server.acceptConn()
		server.pushRules(conn, nil, newRuleSet(1, 10))
		unknownField := json.RawMessage(`{"revision":2,"edits":[{"rule":{"id":"plan","scope":"tenant","limit":1,"window":"1h","colour":"red"}}]}`)
		if ack := server.sendUpdate(conn, unknownField).Ack; ack.Revision != 1 || !strings.Contains(ack.Error, "revision 2: colour") {
			t.Fatalf("Ack = %+v, expected revision 1 and an error about revision 2", ack)
		}
		expectLimit(t, agent, 10)
		if !server.pushRules(conn, newRuleSet(2, 20), newRuleSet(3, 30)).Resend {
			t.Fatal("Resend = false after an update to an unknown base, expected true")
		}
		expectAck(t, server.pushRules(conn, nil, newRuleSet(3, 30)), protocol.Ack{Revision: 3})
		expectLimit(t, agent, 30)
	})
}

func TestRuleSyncer_SlowApplySkipsToLatestRevision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lastRevision = 50
		server := newPipeServer(t)
		agent := server.startAgent("")
		conn := server.acceptConn()
		server.pushRules(conn, nil, newRuleSet(1, 1))
		writeMessage := func(message protocol.ServerMessage) {
			if err := conn.Write(message); err != nil {
				t.Fatal(err)
			}
		}
		agent.rules.applyMu.Lock()
		for revision := int64(2); revision <= lastRevision; revision++ {
			update := protocol.NewRuleUpdate(newRuleSet(revision-1, revision-1), newRuleSet(revision, revision))
			writeMessage(protocol.ServerMessage{Update: update})
		}
		writeMessage(protocol.ServerMessage{Command: &protocol.Command{Request: limiter.Request{Tenant: "acme"}}})
		agent.rules.applyMu.Unlock()
		result := server.readUntil(conn, func(message protocol.WorkerMessage) bool {
			if message.Ack != nil {
				expectAck(t, message, protocol.Ack{Revision: lastRevision})
			}
			return message.CommandResult != nil
		}).CommandResult
		if limit := result.Explanation.Decision.Limit; limit != lastRevision {
			t.Errorf("the command saw limit %d, expected %d", limit, lastRevision)
		}
	})
}

func TestRuleSyncer_EmptyDatabaseKeepsRulesUntilItHasRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dataDir := t.TempDir()
		empty := &rule.Set{Secret: rule.SecretFrom("another database")}
		keptAck := protocol.Ack{Revision: 40, Error: "revision 0: " + errEmptyDatabase.Error()}
		server := newPipeServer(t)
		agent := server.startAgent(dataDir)
		conn := server.acceptConn()
		server.pushRules(conn, nil, newRuleSet(40, 10))
		expectAck(t, server.pushRules(conn, nil, empty), keptAck)
		expectLimit(t, agent, 10)
		_ = agent.Close(t.Context())

		server = newPipeServer(t)
		agent = server.startAgent(dataDir)
		conn = server.acceptConn()
		expectAck(t, server.pushRules(conn, nil, empty), keptAck)
		expectLimit(t, agent, 10)

		populated := newRuleSet(1, 7)
		populated.Secret = empty.Secret
		expectAck(t, server.pushRules(conn, empty, populated), protocol.Ack{Revision: 1})
		expectLimit(t, agent, 7)
		replaced, err := datafile.Read[rule.Set](filepath.Join(dataDir, replacedRulesFileName))
		if replaced.Content == nil || replaced.Content.Revision != 40 {
			t.Errorf("replaced rules = %+v, %v, expected revision 40", replaced.Content, err)
		}
	})
}

func TestRuleSyncer_SameDatabaseCanRemoveAllRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := newPipeServer(t)
		agent := server.startAgent("")
		conn := server.acceptConn()
		set := newRuleSet(1, 10)
		server.pushRules(conn, nil, set)
		expectAck(t, server.pushRules(conn, set, &rule.Set{Revision: 2, Secret: set.Secret}), protocol.Ack{Revision: 2})
		expectLimit(t, agent, 0)
	})
}
