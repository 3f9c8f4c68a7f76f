package push

import (
	"bufio"
	"bytes"
	"encoding/json/v2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/internal/wakeup"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/rule"
)

const (
	// directoryFileName holds one [protocol.DirectoryUpdate] per line: a full copy, and then the later writes. The
	// number is the version of that format.
	directoryFileName = "pushed-directory.1.jsonl"
	// minRewriteRecords keeps a small directory from being rewritten at almost every write.
	minRewriteRecords = 10_000
)

// directorySyncer applies directory updates to a limiter, and saves them without delaying the next update.
type directorySyncer struct {
	limiter    *limiter.Limiter
	path       string // empty if nothing is saved
	log        *slog.Logger
	saveSignal wakeup.Signal

	mu sync.Mutex
	// partial is a full copy that is still arriving.
	partial *directory.Directory
	// received is the server's directory at version. The limiter uses it unless it is from another database.
	received *directory.Directory
	version  protocol.DirectoryVersion
	// unsaved has the writes that the file lacks. It is unused while needsRewrite is set.
	unsaved       []*protocol.DirectoryUpdate
	needsRewrite  bool
	appendedCount int
}

// newDirectorySyncer applies the directory saved in dataDir.
func newDirectorySyncer(l *limiter.Limiter, dataDir string, log *slog.Logger) *directorySyncer {
	s := &directorySyncer{limiter: l, log: log, saveSignal: wakeup.NewSignal()}
	if dataDir == "" {
		return s
	}
	s.path = filepath.Join(dataDir, directoryFileName)
	if err := s.loadFile(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Error("the saved tenants and keys are incomplete; a server will send the rest", "error", err)
	}
	s.activate(nil)
	return s
}

func (s *directorySyncer) loadFile() error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := bufio.NewReader(file)
	for lineNumber := 1; ; lineNumber++ {
		line, err := reader.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // a last line without its end was interrupted by a crash
		}
		var update protocol.DirectoryUpdate
		if err := errors.Join(err, json.Unmarshal(line, &update)); err != nil {
			return fmt.Errorf("%s, line %d: %w", s.path, lineNumber, err)
		}
		s.receiveUpdate(&update)
	}
}

// startSession drops an interrupted full copy, and returns the version that a server continues from.
func (s *directorySyncer) startSession() *protocol.DirectoryVersion {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partial = nil
	return new(s.version)
}

func (s *directorySyncer) getNumber() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.version.Number
}

// receiveUpdate applies update. After the end of a full copy, the caller must call activate.
func (s *directorySyncer) receiveUpdate(update *protocol.DirectoryUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if update.Secret != nil {
		s.partial = directory.New(*update.Secret)
	}
	target := s.partial
	if target == nil {
		target = s.received
	}
	if target == nil {
		return
	}
	if update.Changes != nil {
		target.Apply(update.Changes)
	}
	if update.Version == nil {
		return
	}
	s.received = target
	s.version = *update.Version
	s.partial = nil
	if s.path != "" && update.Changes != nil && target == s.limiter.Directory() {
		s.enqueueSaveLocked(update)
	}
}

// enqueueSaveLocked has the file rewritten once the appended writes outnumber the records, which keeps the amortized
// cost of a write constant.
func (s *directorySyncer) enqueueSaveLocked(update *protocol.DirectoryUpdate) {
	s.appendedCount += update.Changes.CountRecords()
	if s.appendedCount > max(s.received.CountTenants()+s.received.CountKeys(), minRewriteRecords) {
		s.needsRewrite = true
	}
	if !s.needsRewrite {
		s.unsaved = append(s.unsaved, update)
	}
	s.saveSignal.Notify()
}

// activate gives the received directory to the limiter, if it is from the same database as the enforced rules,
// which may be nil. A worker that keeps its rules against an empty database thus keeps its tenants too.
func (s *directorySyncer) activate(enforced *rule.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.received == nil || s.received == s.limiter.Directory() || enforced != nil && enforced.Secret != s.received.Secret() {
		return
	}
	s.limiter.SetDirectory(s.received)
	s.needsRewrite = true
	s.saveSignal.Notify()
}

// save brings the file up to date. Calls must not run concurrently.
func (s *directorySyncer) save() {
	s.mu.Lock()
	current, version, unsaved, needsRewrite := s.received, s.version, s.unsaved, s.needsRewrite
	if s.path == "" || current == nil || current != s.limiter.Directory() {
		s.mu.Unlock()
		return
	}
	s.unsaved = nil
	s.needsRewrite = false
	if needsRewrite {
		s.appendedCount = 0
	}
	s.mu.Unlock()

	var err error
	if needsRewrite {
		err = s.rewriteFile(current, version)
	} else if len(unsaved) > 0 {
		err = s.appendToFile(unsaved)
	}
	if err != nil {
		s.log.Error("cannot save the tenants and keys; a restart without a server would use older ones", "error", err)
		s.mu.Lock()
		s.needsRewrite = true
		s.mu.Unlock()
	}
}

func (s *directorySyncer) rewriteFile(d *directory.Directory, version protocol.DirectoryVersion) error {
	return fileutil.WriteAtomic(s.path, func(w io.Writer) error {
		for update := range protocol.SplitDirectory(d, version) {
			if err := writeJSONLine(w, update); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *directorySyncer) appendToFile(updates []*protocol.DirectoryUpdate) error {
	var lines bytes.Buffer
	for _, update := range updates {
		if err := writeJSONLine(&lines, update); err != nil {
			return err
		}
	}
	file, err := os.OpenFile(s.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = lines.WriteTo(file)
	return errors.Join(err, file.Sync(), file.Close())
}

func writeJSONLine(w io.Writer, update *protocol.DirectoryUpdate) error {
	line, err := json.Marshal(update)
	if err != nil {
		return err
	}
	_, err = w.Write(append(line, '\n'))
	return err
}
