package push

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/push/internal/datafile"
	"github.com/weir-limiter/weir/rule"
)

// The rule files in a data directory. They contain the fleet secret, so only their owner can read them.
const (
	rulesFileName = "pushed-rules.json"
	// journalFileName has the updates since rulesFileName was written, one per line. The 1 is the format version.
	journalFileName = "pushed-rules.v1.jsonl"
	// replacedRulesFileName keeps the last rules of a database that was then restored or replaced.
	replacedRulesFileName = "pushed-rules.replaced.json"
)

const (
	// minJournaledOverrides is the smallest set that has a journal. A smaller one is rewritten in a few milliseconds.
	minJournaledOverrides = 10_000
	// overridesPerRecord limits the journal's records by the size of the set, so that each pays for rewriting this
	// many overrides, and a restart replays them in less time than it reads the rules file.
	overridesPerRecord = 256
	// maxJournaledAdditions sends a bulk write to the rules file, which is encoded without a buffer of its size.
	maxJournaledAdditions = 10_000
	// maxJournalBytes bounds the memory of a restart, if the records are large.
	maxJournalBytes = 8 << 20
)

// ruleStore saves a rule set as a file and, if the set is large, a journal of later updates. Both are on disk when
// save returns. One goroutine uses it.
type ruleStore struct {
	directory string // empty if nothing is saved
	// saved is the content of the files.
	saved *rule.Set
	// fileID is that of the rules file. It is empty if the next save must rewrite that file.
	fileID       string
	recordCount  int
	journalBytes int
}

// rulesFile is the content of a rules file.
type rulesFile struct {
	rule.Set
	// ID is random. It separates the file's journal records from those of an earlier file, which a crash can leave.
	ID string `json:"file_id,omitempty"`
}

// journalRecord is one line of the journal.
type journalRecord struct {
	FileID string              `json:"file_id"`
	Update protocol.RuleUpdate `json:"update"`
}

// readRulesFile returns nil if the file does not exist, or on error.
func readRulesFile(path string) (*rulesFile, error) {
	file, err := datafile.Read[struct {
		rulesFile
		// Rules shadows Set.Rules.
		Rules []rule.PackedRule `json:"rules"`
	}](path)
	if file.Content == nil {
		return nil, err
	}
	content := file.Content.rulesFile
	for _, packed := range file.Content.Rules {
		content.Rules = append(content.Rules, packed.Rule)
	}
	return &content, nil
}

// load sets s.saved, unless there is no usable rules file. After an error in the journal, it has the updates before
// that error.
func (s *ruleStore) load() error {
	if s.directory == "" {
		return nil
	}
	file, err := readRulesFile(filepath.Join(s.directory, rulesFileName))
	if file == nil {
		return err
	}
	s.saved = &file.Set
	return s.replayJournal(file.ID)
}

func (s *ruleStore) replayJournal(fileID string) error {
	path := filepath.Join(s.directory, journalFileName)
	journal, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range bytes.Lines(journal) {
		if !bytes.HasSuffix(line, []byte("\n")) {
			return nil // a crash interrupted the write, so it was not acknowledged
		}
		var record journalRecord
		if err := json.Unmarshal(line, &record); err != nil {
			return fmt.Errorf("%s is corrupt at line %d: %w", path, s.recordCount+1, err)
		}
		if record.FileID != fileID {
			return nil
		}
		next, err := record.Update.Apply(s.saved)
		if err != nil {
			return fmt.Errorf("%s is corrupt at line %d: %w", path, s.recordCount+1, err)
		}
		s.saved = next
		s.recordCount++
	}
	s.fileID = fileID
	s.journalBytes = len(journal)
	return nil
}

// save replaces the saved set. After an error, the files have either the previous set or this one.
func (s *ruleStore) save(set *rule.Set) error {
	if s.directory != "" && !s.tryAppend(set) {
		if err := s.rewrite(set); err != nil {
			return err
		}
	}
	s.saved = set
	return nil
}

// tryAppend reports whether it has saved set as a journal record.
func (s *ruleStore) tryAppend(set *rule.Set) bool {
	overrideCount := 0
	for i := range set.Rules {
		overrideCount += set.Rules[i].CountOverrides()
	}
	maxRecords := overrideCount / (overridesPerRecord + len(set.Rules)) // replaying a record copies the list of rules
	if s.fileID == "" || overrideCount < minJournaledOverrides || s.recordCount >= maxRecords {
		return false
	}
	update := protocol.NewRuleUpdate(s.saved, set)
	if update.CountAddedOverrides() > maxJournaledAdditions {
		return false
	}
	line, err := json.Marshal(journalRecord{s.fileID, *update})
	line = append(line, '\n')
	if err != nil || s.journalBytes+len(line) > maxJournalBytes || !s.areFilesIntact() {
		return false
	}
	if fileutil.AppendDurably(filepath.Join(s.directory, journalFileName), line) != nil {
		return false
	}
	s.recordCount++
	s.journalBytes += len(line)
	return true
}

// areFilesIntact detects files that were deleted while the worker ran, without which a new record is useless.
func (s *ruleStore) areFilesIntact() bool {
	if _, err := os.Stat(filepath.Join(s.directory, rulesFileName)); err != nil {
		return false
	}
	journal, err := os.Stat(filepath.Join(s.directory, journalFileName))
	if err != nil {
		return s.journalBytes == 0
	}
	return journal.Size() == int64(s.journalBytes)
}

// rewrite writes the rules file, and then deletes the journal.
func (s *ruleStore) rewrite(set *rule.Set) error {
	s.fileID = ""
	file := &rulesFile{*set, rand.Text()}
	if err := datafile.Write(filepath.Join(s.directory, rulesFileName), file); err != nil {
		return err
	}
	// A journal that remains is ignored, but must not be appended to.
	if err := os.Remove(filepath.Join(s.directory, journalFileName)); err == nil || errors.Is(err, fs.ErrNotExist) {
		s.fileID = file.ID
	}
	s.recordCount = 0
	s.journalBytes = 0
	return nil
}

// keepReplacedRules copies the saved set to replacedRulesFileName.
func (s *ruleStore) keepReplacedRules() error {
	if s.directory == "" {
		return nil
	}
	return datafile.Write(filepath.Join(s.directory, replacedRulesFileName), s.saved)
}
