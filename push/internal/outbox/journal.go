package outbox

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/timeslice"
	"github.com/weir-limiter/weir/push/internal/datafile"
)

const (
	checkpointFileName = "unsent-reports.json"
	// A segment's file name is segmentPrefix, its number and segmentSuffix. The 1 is the format version.
	segmentPrefix = "unsent-reports.v1."
	segmentSuffix = ".jsonl"

	// minCompactionBytes spares a lightly loaded worker, which appends under 1 KiB per second, frequent
	// checkpoints: each costs two fsyncs.
	minCompactionBytes = 1 << 20
	// checkpointRetryInterval limits the CPU time spent on encoding checkpoints for a full disk.
	checkpointRetryInterval = 5 * time.Second
)

// record is one line of a segment.
type record struct {
	// Delta holds values to add to the rows of the report with the same ID.
	Delta *protocol.Report `json:"delta,omitempty"`
	// Stored lists acknowledged reports.
	Stored []protocol.ReportID `json:"stored,omitempty"`
}

// journal persists an outbox as a checkpoint plus numbered, append-only segments with the changes since.
//
// Appends are not synced: the page cache outlives a killed process. Once the segments are larger than the
// checkpoint, a goroutine writes a new checkpoint while appends continue in a new segment. Checkpoints thus
// cost a constant factor of the appended bytes, and the files stay within about four times the backlog.
//
// A journal is used by one goroutine at a time.
type journal struct {
	directory string
	log       *slog.Logger

	segment       *os.File // nil until the first append after a rotation
	segmentNumber int64
	// appendedBytes counts from the start of the last checkpoint.
	appendedBytes   int64
	checkpointBytes int64

	// needsCheckpoint makes a checkpoint due regardless of size.
	needsCheckpoint bool
	// failed is set from a write error until a later checkpoint succeeds.
	failed  bool
	retryAt time.Time
	// running receives the result of the checkpoint in progress. It is nil if there is none.
	running chan checkpointResult
}

type checkpointResult struct {
	size int64
	err  error
}

// isComplete reports whether the files hold everything that was appended.
func (j *journal) isComplete() bool { return !j.failed }

func (j *journal) requireCheckpoint() { j.needsCheckpoint = true }

// append writes deltas and acknowledgements to the current segment.
func (j *journal) append(deltas []*protocol.Report, stored []protocol.ReportID) {
	var records []record
	for _, delta := range deltas {
		records = append(records, record{Delta: delta})
	}
	if len(stored) > 0 {
		records = append(records, record{Stored: stored})
	}
	job := timeslice.Start()
	for _, r := range records {
		if err := j.writeRecord(&job, r); err != nil {
			j.handleError(err)
			return
		}
	}
}

func (j *journal) writeRecord(job *timeslice.Job, r record) error {
	var line bytes.Buffer
	err := job.WriteJSON(&line, r)
	if err != nil {
		return err
	}
	if j.segment == nil {
		j.segment, err = os.OpenFile(segmentPath(j.directory, j.segmentNumber), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return err
		}
	}
	written, err := j.segment.Write(append(line.Bytes(), '\n'))
	j.appendedBytes += int64(written)
	if err != nil && written > 0 {
		j.rotateSegment() // the next record must not continue the partial line
	}
	return err
}

func (j *journal) rotateSegment() {
	if j.segment != nil {
		_ = j.segment.Close() // writes are unbuffered, and the next checkpoint replaces the segment
		j.segment = nil
	}
	j.segmentNumber++
}

func (j *journal) handleError(err error) {
	if !j.failed {
		j.log.Error("cannot write the report journal; a crash now would lose unreported usage", "error", err)
	}
	j.failed = true
	j.needsCheckpoint = true
}

// checkpointIfDue starts a checkpoint of the result of copyReports in the background, if one is due.
// The reports must include exactly the deltas appended so far.
func (j *journal) checkpointIfDue(copyReports func() []*protocol.Report) {
	select {
	case result := <-j.running:
		j.finishCheckpoint(result)
	default:
	}
	isDue := j.needsCheckpoint || j.appendedBytes > max(j.checkpointBytes, minCompactionBytes)
	if isDue && j.running == nil && !time.Now().Before(j.retryAt) {
		j.startCheckpoint(copyReports())
	}
}

func (j *journal) startCheckpoint(reports []*protocol.Report) {
	j.rotateSegment()
	j.appendedBytes = 0
	j.needsCheckpoint = false
	firstSegment := j.segmentNumber
	running := make(chan checkpointResult, 1)
	j.running = running
	go func() {
		size, err := writeCheckpoint(j.directory, firstSegment, reports)
		running <- checkpointResult{size, err}
	}()
}

func (j *journal) finishCheckpoint(result checkpointResult) {
	j.running = nil
	if result.err != nil {
		j.handleError(result.err)
		j.retryAt = time.Now().Add(checkpointRetryInterval)
		return
	}
	j.checkpointBytes = result.size
	if j.failed && !j.needsCheckpoint {
		j.failed = false
		j.log.Info("the report journal is writable again")
	}
}

// waitForCheckpoint returns when no checkpoint is in progress.
func (j *journal) waitForCheckpoint() {
	if j.running != nil {
		j.finishCheckpoint(<-j.running)
	}
}

// close writes a final checkpoint of reports.
func (j *journal) close(reports []*protocol.Report) error {
	j.waitForCheckpoint()
	j.rotateSegment()
	_, err := writeCheckpoint(j.directory, j.segmentNumber, reports)
	return err
}

// writeCheckpoint saves reports, removes the segments below firstSegment, and returns the approximate file size.
// It encodes a [datafile.File] one report at a time, to hold little memory.
func writeCheckpoint(directory string, firstSegment int64, reports []*protocol.Report) (size int64, err error) {
	err = fileutil.WriteAtomic(filepath.Join(directory, checkpointFileName), func(w io.Writer) error {
		// w is buffered: after a write error every later write fails too, so only the last is checked.
		fmt.Fprintf(w, `{"version":%d,"first_segment":%d,"content":[`, datafile.Version, firstSegment)
		job := timeslice.Start()
		var encoded bytes.Buffer
		for i, report := range reports {
			if i > 0 {
				encoded.WriteByte(',')
			}
			if err := job.WriteJSON(&encoded, report); err != nil {
				return err
			}
			written, _ := encoded.WriteTo(w)
			size += written
		}
		_, err := io.WriteString(w, "]}")
		return err
	})
	if err != nil {
		return 0, err
	}
	numbers, err := listSegments(directory)
	for _, number := range numbers {
		if number < firstSegment {
			err = errors.Join(err, os.Remove(segmentPath(directory, number)))
		}
	}
	return size, err
}

func segmentPath(directory string, number int64) string {
	return filepath.Join(directory, segmentPrefix+strconv.FormatInt(number, 10)+segmentSuffix)
}

// listSegments returns the numbers of the segments in directory, in no particular order.
func listSegments(directory string) ([]int64, error) {
	entries, err := os.ReadDir(directory)
	var numbers []int64
	for _, entry := range entries {
		digits, hasPrefix := strings.CutPrefix(entry.Name(), segmentPrefix)
		number, parseErr := strconv.ParseInt(strings.TrimSuffix(digits, segmentSuffix), 10, 64)
		if hasPrefix && parseErr == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}
