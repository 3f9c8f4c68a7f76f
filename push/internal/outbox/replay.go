package outbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/push/internal/datafile"
)

// openJournal returns the journal in directory, and the unacknowledged reports in it. It logs and skips
// what it cannot read, because a worker that does not start is worse than lost usage.
func openJournal(directory string, log *slog.Logger) (*journal, []*protocol.Report) {
	state := replayState{reports: map[protocol.ReportID]*protocol.Report{}, lastStored: map[string]int64{}}
	firstSegment, err := state.readCheckpoint(filepath.Join(directory, checkpointFileName))
	numbers, listErr := listSegments(directory)
	err = errors.Join(err, listErr)

	j := &journal{directory: directory, log: log, segmentNumber: max(firstSegment, 1), needsCheckpoint: len(numbers) > 0}
	for _, number := range numbers {
		j.segmentNumber = max(j.segmentNumber, number+1)
		if number >= firstSegment {
			err = errors.Join(err, state.readSegment(segmentPath(directory, number)))
		}
	}
	if err != nil {
		log.Error("some unsent reports of an earlier run are unreadable, and their usage is lost", "error", err)
	}
	return j, state.listUnacknowledged()
}

// replayState accumulates a checkpoint and its segments. The result does not depend on their order.
type replayState struct {
	reports map[protocol.ReportID]*protocol.Report
	// lastStored is the highest acknowledged sequence number of each run.
	lastStored map[string]int64
}

// readCheckpoint renames an unreadable file, so that the next checkpoint does not overwrite it.
func (s *replayState) readCheckpoint(path string) (firstSegment int64, err error) {
	checkpoint, err := datafile.Read[[]*protocol.Report](path)
	if err != nil {
		return 0, errors.Join(err, os.Rename(path, path+".unreadable"))
	}
	if checkpoint.Content != nil {
		for _, report := range *checkpoint.Content {
			s.addReport(report)
		}
	}
	return checkpoint.FirstSegment, nil
}

func (s *replayState) readSegment(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	corruptCount := 0
	for line := range bytes.Lines(data) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			break // an interrupted write
		}
		var r record
		if json.Unmarshal(line, &r) != nil {
			corruptCount++
			continue
		}
		s.addReport(r.Delta)
		for _, id := range r.Stored {
			s.lastStored[id.RunID] = max(s.lastStored[id.RunID], id.Sequence)
		}
	}
	if corruptCount > 0 {
		return fmt.Errorf("%s has %d corrupt lines", path, corruptCount)
	}
	return nil
}

func (s *replayState) addReport(delta *protocol.Report) {
	if delta == nil {
		return
	}
	report := s.reports[delta.ReportID]
	if report == nil {
		s.reports[delta.ReportID] = delta
		return
	}
	report.Counts = append(report.Counts, delta.Counts...)
	report.Usage = append(report.Usage, delta.Usage...)
	report.Refusals = append(report.Refusals, delta.Refusals...)
}

// listUnacknowledged returns the reports to send, each run's in sequence order, with one row per key.
func (s *replayState) listUnacknowledged() []*protocol.Report {
	var reports []*protocol.Report
	for id, report := range s.reports {
		if id.Sequence <= s.lastStored[id.RunID] {
			continue
		}
		report.Counts = mergeRows(report.Counts, func(c *protocol.Count) (protocol.CountKey, *int64) { return c.CountKey, &c.N })
		report.Usage = mergeRows(report.Usage, func(u *protocol.UsageRow) (protocol.UsageKey, *int64) { return u.UsageKey, &u.Cost })
		report.Refusals = mergeRows(report.Refusals, func(r *protocol.RefusalRow) (protocol.RefusalKey, *int64) { return r.RefusalKey, &r.Count })
		reports = append(reports, report)
	}
	slices.SortFunc(reports, func(a, b *protocol.Report) int {
		return cmp.Or(strings.Compare(a.RunID, b.RunID), cmp.Compare(a.Sequence, b.Sequence))
	})
	return reports
}

// mergeRows returns one row for each key, with the sum of its values. split returns a row's key and value.
func mergeRows[R any, K comparable](rows []R, split func(*R) (K, *int64)) []R {
	var merged []R
	indexes := map[K]int{}
	for i := range rows {
		key, value := split(&rows[i])
		index, exists := indexes[key]
		if !exists {
			indexes[key] = len(merged)
			merged = append(merged, rows[i])
			continue
		}
		_, total := split(&merged[index])
		*total = protocol.AddCost(*total, *value)
	}
	return merged
}
