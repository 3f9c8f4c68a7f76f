package rulefile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/rule/rulefile"
)

func TestReadFiles_RejectsOversizedStream(t *testing.T) {
	if _, err := rulefile.ReadFiles("/dev/zero"); err == nil || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("error = %v, expected the limit of 64 MiB", err)
	}
}

func TestReadFiles_DirectoryIsOneSet(t *testing.T) {
	directory := t.TempDir()
	for name, text := range map[string]string{"a.yaml": canonicalFile, "b.YML": strings.Replace(canonicalFile, "id: a", "id: b", 1), "README.md": "words", ".#a.yaml": "a lock"} {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if rules, err := rulefile.ReadFiles(directory); err != nil || len(rules) != 2 || rules[1].ID != "b" {
		t.Errorf("ReadFiles = %+v, %v, expected rules a and b", rules, err)
	}
}
