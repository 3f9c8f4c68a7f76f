package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	httpStatus = regexp.MustCompile(`HTTP/1\.1 \d+`)
)

// readQuickStart returns the README's shell blocks above its first section.
func readQuickStart(t *testing.T) (blocks []string) {
	readme, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	top, _, _ := strings.Cut(string(readme), "\n## ")
	for _, block := range shellBlock.FindAllStringSubmatch(top, -1) {
		blocks = append(blocks, block[1])
	}
	if len(blocks) < 2 {
		t.Fatalf("the blocks are %q, expected one that starts Weir and one that uses it", blocks)
	}
	return blocks
}

// createBuiltClone returns a directory with the real Makefile and prebuilt binaries.
func createBuiltClone(t *testing.T) string {
	clone := t.TempDir()
	makefile, err := filepath.Abs("../Makefile")
	if err = errors.Join(err, os.Symlink(makefile, filepath.Join(clone, "Makefile")),
		os.Symlink(filepath.Dir(testenv.BuildBinary(t, "weir")), filepath.Join(clone, "bin"))); err != nil {
		t.Fatal(err)
	}
	return clone
}

func TestReadme_QuickStartProduces429(t *testing.T) {
	for _, program := range []string{"make", "curl", "openssl"} {
		testenv.RequireProgram(t, program)
	}
	blocks := readQuickStart(t)
	clone := createBuiltClone(t)
	listen := testenv.ReserveAddr(t)
	check := testenv.ReserveAddr(t)
	script := strings.NewReplacer("127.0.0.1:8080", listen, "127.0.0.1:8081", check).Replace(`cd "$CLONE"` + "\n" +
		blocks[0] + "until [ -e continue ]; do sleep 0.05; done\n" + strings.Join(blocks[1:], "") + "echo the end; wait")
	shell := testenv.StartEnv(t, []string{
		"CLONE=" + clone, "MAKEFLAGS=BUILD=true",
		"WEIR_LISTEN=" + listen, "WEIR_CHECK_LISTEN=" + check, "WEIR_RLS_LISTEN=" + testenv.ReserveAddr(t), "WEIR_DATA=" + filepath.Join(clone, "data"),
	}, "sh", "-c", script)
	waitForOutput := func(text string) {
		testenv.WaitUntil(t, "the shell says "+text, func() bool { return strings.Contains(shell.Output(), text) })
	}

	waitForOutput("Weir is up")
	if err := os.WriteFile(filepath.Join(clone, "continue"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	waitForOutput("the end")
	expected := []string{"HTTP/1.1 200", "HTTP/1.1 200", "HTTP/1.1 200", "HTTP/1.1 429"}
	if actual := httpStatus.FindAllString(shell.Output(), -1); !slices.Equal(actual, expected) {
		t.Errorf("the replies were %q, expected %q", actual, expected)
	}
}
