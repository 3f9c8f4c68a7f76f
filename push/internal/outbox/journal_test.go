package outbox

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/weir-limiter/weir/internal/protocol"
)

// crashSimulation drives an outbox with small reports through crashes and connection failures.
type crashSimulation struct {
	directory  string
	outbox     *Outbox
	server     *fakeServer
	inFlight   []*protocol.Report
	runCount   int
	hour       int64
	addedCount int64
	addedCosts map[string]int64
}

func (s *crashSimulation) start() {
	s.runCount++
	s.outbox = openOutbox(s.directory, fmt.Sprint("run", s.runCount))
	s.outbox.counts.maxReportRows = 2
	s.outbox.usage.maxReportRows = 2
	s.outbox.maxCountRows = 4
	s.outbox.maxUsageRows = 6 // the number of tenants: rows are aggregated by day, but none overflows
	s.inFlight = nil
}

// kill abandons the outbox without closing it.
func (s *crashSimulation) kill() {
	s.outbox.journal.waitForCheckpoint()
	s.outbox.journal.rotateSegment()
}

func (s *crashSimulation) listActions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"add": func(t *rapid.T) {
			first := rapid.IntRange(0, 5).Draw(t, "first tenant")
			usage := makeUsage(s.hour, first, rapid.IntRange(1, 6-first).Draw(t, "tenant count"))
			for _, row := range usage {
				s.addedCosts[row.Tenant] += row.Cost
			}
			s.addedCount++
			s.outbox.Add([]protocol.Count{{At: s.addedCount, N: 1}}, usage)
			s.outbox.journal.waitForCheckpoint()
		},
		"next hour": func(*rapid.T) { s.hour = min(s.hour+1, 23) },
		"release":   func(*rapid.T) { s.outbox.ReleaseUsage() },
		"send": func(*rapid.T) {
			if report := s.outbox.Next(); report != nil {
				s.inFlight = append(s.inFlight, report)
			}
		},
		"store": func(t *rapid.T) {
			if len(s.inFlight) == 0 {
				t.Skip("nothing is in flight")
			}
			s.server.storeReport(s.inFlight[0])
			if rapid.Bool().Draw(t, "acknowledged") {
				s.outbox.Acknowledge(s.inFlight[0].ReportID)
			}
			s.inFlight = s.inFlight[1:]
		},
		"reconnect": func(*rapid.T) {
			s.outbox.Rewind()
			s.inFlight = nil
		},
		"crash": func(*rapid.T) {
			s.kill()
			s.start()
		},
		"restart": func(t *rapid.T) {
			if err := s.outbox.Close(); err != nil && s.outbox.journal.directory == s.directory {
				t.Fatal(err)
			}
			s.start()
		},
	}
}

// runSimulation runs random actions, and then delivers everything that is left.
func runSimulation(t *rapid.T, parent string, extraActions func(*crashSimulation) map[string]func(*rapid.T)) *crashSimulation {
	directory, err := os.MkdirTemp(parent, "")
	if err != nil {
		t.Fatal(err)
	}
	s := &crashSimulation{directory: directory, server: newFakeServer(), addedCosts: map[string]int64{}}
	s.start()
	actions := s.listActions()
	maps.Copy(actions, extraActions(s))
	t.Repeat(actions)
	s.server.drainOutbox(s.outbox)
	s.kill()
	return s
}

func TestJournal_CrashesLoseAndDuplicateNothing(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		s := runSimulation(t, parent, func(s *crashSimulation) map[string]func(*rapid.T) {
			return map[string]func(*rapid.T){"checkpoint": func(*rapid.T) { s.outbox.journal.requireCheckpoint() }}
		})
		if s.server.decisionCount != s.addedCount || !maps.Equal(s.server.costs, s.addedCosts) {
			t.Fatalf("stored %d decisions and costs %v, expected %d and %v", s.server.decisionCount, s.server.costs, s.addedCount, s.addedCosts)
		}
	})
}

func TestJournal_LostWritesDuplicateNothing(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		s := runSimulation(t, parent, func(s *crashSimulation) map[string]func(*rapid.T) {
			return map[string]func(*rapid.T){
				"disk failure": func(*rapid.T) {
					s.outbox.journal.rotateSegment()
					s.outbox.journal.directory = filepath.Join(s.directory, "missing")
				},
				"disk recovery": func(*rapid.T) { s.outbox.journal.directory = s.directory },
				"power loss": func(t *rapid.T) {
					s.kill()
					paths, _ := filepath.Glob(filepath.Join(s.directory, segmentPrefix+"*"))
					for _, path := range paths {
						data, _ := os.ReadFile(path)
						if err := os.Truncate(path, int64(rapid.IntRange(0, len(data)).Draw(t, "size"))); err != nil {
							t.Fatal(err)
						}
					}
					s.start()
				},
			}
		})
		if s.server.decisionCount > s.addedCount {
			t.Fatalf("stored %d decisions, expected at most %d", s.server.decisionCount, s.addedCount)
		}
		for tenant, cost := range s.server.costs {
			if cost > s.addedCosts[tenant] {
				t.Fatalf("cost of tenant %s = %d, expected at most %d", tenant, cost, s.addedCosts[tenant])
			}
		}
	})
}

func TestJournal_RecoversAfterDiskFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		directory := filepath.Join(t.TempDir(), "data")
		o := openOutbox(directory, "first")
		o.Add(nil, makeUsage(1, 0, 10))
		o.journal.waitForCheckpoint()
		if err := os.Mkdir(directory, 0o700); err != nil {
			t.Fatal(err)
		}
		time.Sleep(checkpointRetryInterval)
		o.Add(nil, nil)
		o.journal.waitForCheckpoint()

		server := newFakeServer()
		server.drainOutbox(openOutbox(directory, "second"))
		if server.sumCosts() != 10 || !o.journal.isComplete() {
			t.Errorf("cost = %d, isComplete = %t, expected 10 and true", server.sumCosts(), o.journal.isComplete())
		}
	})
}

func TestJournal_LongOutageBoundsDiskUseAndWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // on virtual time, time slices never sleep
		const tenantCount, activeCount, intervalCount = 20_000, 2000, 150
		directory := t.TempDir()
		o := openOutbox(directory, "first")
		var appendedBytes, checkpointBytes, maxSize int64
		for interval := range intervalCount {
			usage := makeUsage(1, interval*activeCount%tenantCount, activeCount)
			encoded, _ := json.Marshal(usage)
			appendedBytes += int64(len(encoded))
			o.Add(nil, usage)
			if o.journal.running != nil {
				o.journal.waitForCheckpoint()
				checkpointBytes += o.journal.checkpointBytes
			}
			maxSize = max(maxSize, measureDirectory(t, directory))
		}
		backlog, _ := json.Marshal(makeUsage(1, 0, tenantCount))
		if limit := 3 * int64(len(backlog)); maxSize > limit || appendedBytes < 4*limit {
			t.Errorf("directory size = %d after %d appended bytes, expected at most %d", maxSize, appendedBytes, limit)
		}
		if checkpointBytes > appendedBytes {
			t.Errorf("checkpoints wrote %d bytes, expected at most the %d appended", checkpointBytes, appendedBytes)
		}
		server := newFakeServer()
		server.drainOutbox(openOutbox(directory, "second"))
		if expected := int64(activeCount * intervalCount); server.sumCosts() != expected || len(server.costs) != tenantCount {
			t.Errorf("cost = %d for %d tenants, expected %d for %d", server.sumCosts(), len(server.costs), expected, tenantCount)
		}
	})
}

func TestOpen_DropsAcknowledgedReports(t *testing.T) {
	directory := t.TempDir()
	o := openOutbox(directory, "first")
	o.Add(nil, makeUsage(1, 0, 10))
	newFakeServer().drainOutbox(o)
	o.Add(nil, makeUsage(1, 0, 3))
	if rowCount := openOutbox(directory, "second").RowCount(); rowCount != 3 {
		t.Errorf("RowCount = %d, expected 3", rowCount)
	}
}

func TestOpen_KeepsCorruptCheckpointAndReadsSegments(t *testing.T) {
	directory := t.TempDir()
	openOutbox(directory, "first").Add(nil, makeUsage(1, 0, 3))
	path := filepath.Join(directory, checkpointFileName)
	if err := os.WriteFile(path, []byte("corrupt"), 0o600); err != nil {
		t.Fatal(err)
	}
	rowCount := openOutbox(directory, "second").RowCount()
	if kept, _ := os.ReadFile(path + ".unreadable"); rowCount != 3 || string(kept) != "corrupt" {
		t.Errorf("RowCount = %d, kept file = %q, expected 3 and %q", rowCount, kept, "corrupt")
	}
}

func TestOpen_ReadsStoredFormats(t *testing.T) {
	released := &protocol.Report{
		RunID: "earlier", Sequence: 3, Region: "eu",
		Counts: []protocol.Count{{At: 1798761600, Series: "*", Class: 243, N: 12}, {At: 1798761600, Series: "~latency", Class: 4, N: 1}},
		Usage:  []protocol.UsageRow{{Hour: 1798761600, Tenant: "acme", Rule: "plan", Cost: 40}},
	}
	journaled := &protocol.Report{
		RunID: "earlier-usage", Sequence: 2, Region: "eu",
		Usage: []protocol.UsageRow{{Hour: 1798761600, Tenant: "acme", Rule: "plan", Cost: 42}, {Hour: 1798761600, Tenant: "zen", Rule: "plan", Cost: 5}},
	}
	for fixture, expected := range map[string]*protocol.Report{"../../testdata/v1": released, "testdata/journal-v1": journaled} {
		directory := t.TempDir()
		if err := os.CopyFS(directory, os.DirFS(fixture)); err != nil {
			t.Fatal(err)
		}
		if actual := openOutbox(directory, "later").sealed; len(actual) != 1 || !reflect.DeepEqual(actual[0], expected) {
			encoded, _ := json.Marshal(actual)
			t.Errorf("%s: reports = %s, expected %+v", fixture, encoded, expected)
		}
	}
}

// BenchmarkAdd reports the background cost of journaling one tenant's usage, compaction included.
func BenchmarkAdd(b *testing.B) {
	const tenantCount = 100_000
	o := openOutbox(b.TempDir(), "run")
	usage := makeUsage(1, 0, tenantCount)
	for b.Loop() {
		o.Add(nil, usage)
	}
	o.journal.waitForCheckpoint()
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/tenantCount, "ns/row")
}
