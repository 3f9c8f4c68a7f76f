package push

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/weir-limiter/weir/limiter"
)

// FuzzDirectoryFile checks that a worker saves whatever it can load. The lines are also the messages of a server.
func FuzzDirectoryFile(f *testing.F) {
	const fullCopy = `{"secret":"v1:000102030405060708090a0b0c0d0e0f000102030405060708090a0b0c0d0e0f"}
{"changes":{"tenants":[{"id":"a","attributes":{"b":"c"}}],"keys":[{"id":"key_000102030405060708090a0b0c0d0e0f","tenant":"a"}]}}
{"version":{"number":1,"stamp":"s"}}
`
	f.Add(fullCopy)
	f.Add(fullCopy + `{"changes":{"deleted_tenants":["a"]},"version":{"number":2}}` + "\n{")
	f.Fuzz(func(t *testing.T, text string) {
		dataDir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dataDir, directoryFileName), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		loadAndSave := func() (state [3]int64) {
			l := limiter.New(limiter.Config{MaxKeys: 1024, Logger: discardLogger})
			defer func() { _ = l.Close(t.Context()) }()
			syncer := newDirectorySyncer(l, dataDir, discardLogger)
			syncer.save()
			if d := l.Directory(); d != nil {
				state = [3]int64{syncer.getNumber(), int64(d.CountTenants()), int64(d.CountKeys())}
			}
			return state
		}
		expected := loadAndSave()
		if actual := loadAndSave(); actual != expected || text == fullCopy && actual != [3]int64{1, 1, 1} {
			t.Errorf("version, tenants and keys after a restart = %v, expected %v", actual, expected)
		}
	})
}
