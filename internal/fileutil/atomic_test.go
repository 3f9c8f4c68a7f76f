package fileutil_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/testenv"
)

// assertOnlyFile requires that path has the expected contents and mode 0600, and is alone in its directory.
func assertOnlyFile(t *testing.T, path, expected string) {
	t.Helper()
	if contents, err := os.ReadFile(path); string(contents) != expected {
		t.Errorf("contents = %q (error %v), expected %q", contents, err, expected)
	}
	info, err := os.Stat(path)
	testenv.RequireNoError(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("mode = %s, expected 0600", info.Mode())
	}
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 {
		t.Errorf("directory entries = %v, expected one", entries)
	}
}

func TestWriteAtomic_ReplacesFileAndLeftoverOfCrash(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	testenv.RequireNoError(t, os.WriteFile(path, []byte("old"), 0o644))
	testenv.RequireNoError(t, os.WriteFile(path+".new", []byte("partial write"), 0o600))
	testenv.RequireNoError(t, fileutil.WriteBytesAtomic(path, []byte("new")))
	assertOnlyFile(t, path, "new")
}

func TestWriteAtomic_FailedWriteKeepsOldContents(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	testenv.RequireNoError(t, fileutil.WriteBytesAtomic(path, []byte("old")))
	err := fileutil.WriteAtomic(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return io.ErrUnexpectedEOF
	})
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error = %v, expected %v", err, io.ErrUnexpectedEOF)
	}
	assertOnlyFile(t, path, "old")
}
