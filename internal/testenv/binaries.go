package testenv

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var built struct {
	sync.Mutex
	paths map[string]string
}

// BuildBinaries returns the paths of both programs.
func BuildBinaries(t testing.TB) (weir, limiterd string) {
	t.Helper()
	return BuildBinary(t, "weir"), BuildBinary(t, "limiterd")
}

// BuildBinary returns the path of one program under cmd/, built once for the test binary.
func BuildBinary(t testing.TB, name string) string {
	t.Helper()
	SkipIfShort(t)
	built.Lock()
	defer built.Unlock()
	if path, done := built.paths[name]; done {
		return path
	}
	path := filepath.Join(createTempDirUntilExit(t), name)
	build := exec.Command(RequireProgram(t, "go"), "build", "-buildvcs=false", "-ldflags=-s", "-o", path, "github.com/weir-limiter/weir/cmd/"+name)
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", name, err, output)
	}
	if built.paths == nil {
		built.paths = map[string]string{}
	}
	built.paths[name] = path
	return path
}
