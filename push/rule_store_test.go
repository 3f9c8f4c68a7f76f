package push

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/rule"
)

// storeFixture saves revisions of a set that is large enough for a journal.
type storeFixture struct {
	t     *testing.T
	store *ruleStore
	set   *rule.Set
}

func newOverride(number int64) rule.PackedOverride {
	return rule.Override{Match: rule.Match{"tenant": {fmt.Sprint("t", number)}}, Limit: 5}.Pack()
}

func newStoreFixture(t *testing.T) *storeFixture {
	f := &storeFixture{t, &ruleStore{directory: t.TempDir()}, newRuleSet(1, 10)}
	overrides := make([]rule.PackedOverride, minJournaledOverrides)
	for i := range overrides {
		overrides[i] = newOverride(int64(-i))
	}
	f.set.Rules[0] = f.set.Rules[0].WithOverrides(overrides)
	testenv.RequireNoError(t, f.store.save(f.set))
	return f
}

// saveEdit saves the next revision, in which one override is replaced.
func (f *storeFixture) saveEdit() {
	next := *f.set
	next.Revision++
	r := next.Rules[0]
	overrides := r.GetOverrideList().Splice([]int{5000}, []int{0}, func(int) rule.PackedOverride { return newOverride(next.Revision) })
	next.Rules = []rule.Rule{r.WithOverrideList(overrides)}
	f.set = &next
	testenv.RequireNoError(f.t, f.store.save(f.set))
}

// restart replaces the store with one that has loaded the files, and returns the error of that.
func (f *storeFixture) restart(expected *rule.Set) error {
	f.t.Helper()
	f.store = &ruleStore{directory: f.store.directory}
	err := f.store.load()
	actual := f.store.saved
	if actual == nil {
		f.t.Fatalf("load = %v and no rules, expected revision %d", err, expected.Revision)
	}
	if actual.Revision != expected.Revision || actual.Secret != expected.Secret || !slices.EqualFunc(actual.Rules, expected.Rules, rule.Rule.Equal) {
		f.t.Fatalf("loaded revision %d with error %v, expected the rules of revision %d", actual.Revision, err, expected.Revision)
	}
	return err
}

func (f *storeFixture) getPath(name string) string { return filepath.Join(f.store.directory, name) }

func (f *storeFixture) readFile(name string) []byte {
	data, err := os.ReadFile(f.getPath(name))
	testenv.RequireNoError(f.t, err)
	return data
}

func (f *storeFixture) writeJournal(data []byte) {
	testenv.RequireNoError(f.t, os.WriteFile(f.getPath(journalFileName), data, 0o600))
}

func TestRuleStore_EditsAreAppendedAndSurviveRestarts(t *testing.T) {
	f := newStoreFixture(t)
	original := f.readFile(rulesFileName)
	for range 2 {
		f.saveEdit()
		f.saveEdit()
		testenv.RequireNoError(t, f.restart(f.set))
	}
	if !bytes.Equal(f.readFile(rulesFileName), original) {
		t.Error("the rules file was rewritten, expected only journal records")
	}
	if info, err := os.Stat(f.getPath(journalFileName)); err != nil || info.Mode() != 0o600 || info.Size() > 2000 {
		t.Errorf("journal = %+v with error %v, expected mode 0600 and at most 2000 bytes", info, err)
	}
}

func TestRuleStore_LongJournalIsCompacted(t *testing.T) {
	f := newStoreFixture(t)
	const maxRecords = minJournaledOverrides / (overridesPerRecord + 1)
	for range maxRecords + 2 {
		f.saveEdit()
	}
	if actual := bytes.Count(f.readFile(journalFileName), []byte("\n")); actual != 1 {
		t.Errorf("record count = %d, expected 1", actual)
	}
	testenv.RequireNoError(t, f.restart(f.set))
}

func TestRuleStore_DamagedRecordKeepsEarlierAndLaterEdits(t *testing.T) {
	for suffix, expectsError := range map[string]bool{"": false, "\n": true} {
		f := newStoreFixture(t)
		f.saveEdit()
		intact := f.set
		f.saveEdit()
		journal := f.readFile(journalFileName)
		f.writeJournal(append(journal[:len(journal)-10], suffix...))
		if err := f.restart(intact); (err != nil) != expectsError {
			t.Errorf("suffix %q: load = %v, expected an error: %t", suffix, err, expectsError)
		}
		f.saveEdit()
		testenv.RequireNoError(t, f.restart(f.set))
	}
}

// After a database restore, the new rules file can have the revision that the old journal starts from.
func TestRuleStore_JournalOfEarlierFileIsIgnored(t *testing.T) {
	f := newStoreFixture(t)
	first := f.set
	f.saveEdit()
	journal := f.readFile(journalFileName)
	testenv.RequireNoError(t, f.store.rewrite(first))
	f.writeJournal(journal)
	testenv.RequireNoError(t, f.restart(first))
	f.saveEdit()
	testenv.RequireNoError(t, f.restart(f.set))
}

func TestRuleStore_DeletedFileIsWrittenAgain(t *testing.T) {
	for _, name := range []string{rulesFileName, journalFileName} {
		f := newStoreFixture(t)
		f.saveEdit()
		testenv.RequireNoError(t, os.Remove(f.getPath(name)))
		f.saveEdit()
		testenv.RequireNoError(t, f.restart(f.set))
	}
}

func TestRuleStore_ReadsJournalV1(t *testing.T) {
	store := ruleStore{directory: fixtureDir + "journaled"}
	testenv.RequireNoError(t, store.load())
	expected := []rule.PackedOverride{newOverride(3), newOverride(2)}
	if actual := store.saved.Rules[0].ListOverrides(); store.saved.Revision != 2 || !slices.Equal(actual, expected) {
		t.Errorf("revision %d has overrides %q, expected revision 2 with %q", store.saved.Revision, actual, expected)
	}
}

// FuzzRuleJournal checks that no journal panics a worker, or leaves it without rules.
func FuzzRuleJournal(f *testing.F) {
	f.Add(append(readFixtureLines(f, "journaled/"+journalFileName)[0], '\n'))
	file, err := readRulesFile(fixtureDir + "journaled/" + rulesFileName)
	testenv.RequireNoError(f, err)
	f.Fuzz(func(t *testing.T, journal []byte) {
		fixture := storeFixture{t: t, store: &ruleStore{directory: t.TempDir(), saved: &file.Set}}
		fixture.writeJournal(journal)
		if err := fixture.store.replayJournal(file.ID); fixture.store.saved == nil {
			t.Fatalf("replayJournal = %v and no rules, expected those of the rules file or later ones", err)
		}
	})
}
