package push

import (
	"bytes"
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push/internal/stats"
	"github.com/weir-limiter/weir/rule"
)

const fixtureDir = "testdata/v1/"

func readFixtureLines(t testing.TB, name string) [][]byte {
	data, err := os.ReadFile(fixtureDir + name)
	if err != nil {
		t.Fatal(err)
	}
	return bytes.Split(bytes.TrimSpace(data), []byte("\n"))
}

// decodeFixture fails the test if the fixture has a field that T does not.
func decodeFixture[T any](t *testing.T, name string) (messages []T) {
	for _, line := range readFixtureLines(t, name) {
		decoder := json.NewDecoder(bytes.NewReader(line))
		decoder.DisallowUnknownFields()
		var message T
		if err := decoder.Decode(&message); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		messages = append(messages, message)
	}
	return messages
}

func TestFormats_ServerMessagesV1YieldSavedRulesV1(t *testing.T) {
	var set *rule.Set
	for _, message := range decodeFixture[protocol.ServerMessage](t, "down.jsonl") {
		if message.Update == nil {
			continue
		}
		var err error
		if set, err = message.Update.Apply(set); err != nil {
			t.Fatal(err)
		}
	}
	saved, err := readRulesFile(fixtureDir + rulesFileName)
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(set, &saved.Set) || set.Rules[1].CountOverrides() != 2 {
		t.Errorf("updates yield\n%+v\nexpected\n%+v", set, saved)
	}
}

func TestFormats_WorkerMessagesV1KeepClasses(t *testing.T) {
	class := decodeFixture[protocol.WorkerMessage](t, "up.jsonl")[1].Report.Counts[0].Class
	if class.Scope() != rule.ScopeTenant || class.Priority() != rule.Low || class.Outcome() != protocol.Outcome(limiter.Shed) {
		t.Errorf("class %d = %s, %s, %s, expected tenant, low, shed", class, class.Scope(), class.Priority(), class.Outcome())
	}
}

// FuzzServerMessage checks that no message from a server panics a worker, or leaves it without rules.
func FuzzServerMessage(f *testing.F) {
	lines := readFixtureLines(f, "down.jsonl")
	for _, line := range lines {
		f.Add(line)
	}
	var first protocol.ServerMessage
	if err := json.Unmarshal(lines[0], &first); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var message protocol.ServerMessage
		if json.Unmarshal(data, &message) != nil {
			return
		}
		l := limiter.New(limiter.Config{MaxKeys: 1024, Logger: discardLogger})
		defer func() { _ = l.Close(t.Context()) }()
		syncer := newRuleSyncer(l, stats.NewRecorder(true), "", discardLogger)
		syncer.receiveUpdate(first.Update)
		syncer.applyLatest()
		if message.Update != nil {
			syncer.receiveUpdate(message.Update)
			syncer.applyLatest()
		}
		if message.Command != nil {
			runCommand(t.Context(), l, message.Command)
		}
		l.SetRegionShares(message.RegionShares)
		if ack := syncer.saveRules(); !l.Ready() || ack.Revision != l.Revision() {
			t.Fatalf("Ready = %t, Ack = %+v, expected true and revision %d", l.Ready(), ack, l.Revision())
		}
	})
}
