package outbox

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/internal/protocol"
)

// FuzzOpenJournal checks that no content of a data directory panics a worker, or yields a report twice.
func FuzzOpenJournal(f *testing.F) {
	const fixtureDirectory, segmentNumber = "testdata/journal-v1", 5
	checkpoint, checkpointErr := os.ReadFile(filepath.Join(fixtureDirectory, checkpointFileName))
	segment, segmentErr := os.ReadFile(segmentPath(fixtureDirectory, segmentNumber))
	if checkpointErr != nil || segmentErr != nil {
		f.Fatal(checkpointErr, segmentErr)
	}
	f.Add(checkpoint, segment)
	f.Add([]byte(`{"version":1,"content":[null,{},{}]}`), []byte("{}\nnull\n{"))
	f.Fuzz(func(t *testing.T, checkpoint, segment []byte) {
		directory := t.TempDir()
		for path, data := range map[string][]byte{filepath.Join(directory, checkpointFileName): checkpoint, segmentPath(directory, segmentNumber): segment} {
			if err := os.WriteFile(path, data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		_, reports := openJournal(directory, slog.New(slog.DiscardHandler))
		isListed := map[protocol.ReportID]bool{}
		for _, report := range reports {
			if isListed[report.ReportID] {
				t.Errorf("report %v is listed twice, expected once", report.ReportID)
			}
			isListed[report.ReportID] = true
		}
	})
}
