package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/internal/testenv"
)

// collectFlags adds a line "COMMAND --flag -s VARIABLE..." for each flag of each command under node.
func collectFlags(node *kong.Node, command []string, lines map[string]bool) {
	for _, child := range node.Children {
		collectFlags(child, append(command, child.Name), lines)
	}
	for _, group := range node.AllFlags(false) {
		for _, flag := range group {
			words := []string{strings.Join(command, " "), "--" + flag.Name}
			if flag.Short != 0 {
				words = append(words, "-"+string(flag.Short))
			}
			lines[strings.Join(append(words, flag.Envs...), " ")] = true
		}
	}
}

// Kong derives flags and WEIR_* variables from Go field names, so a rename compiles and breaks deployments.
func TestParser_KeepsReleasedFlags(t *testing.T) {
	released, err := os.ReadFile("testdata/flags.v1.txt")
	testenv.RequireNoError(t, err)
	flags := map[string]bool{}
	collectFlags(newParser(t.Context()).Model.Node, nil, flags)
	for line := range strings.Lines(string(released)) {
		expected := strings.TrimSpace(line)
		if !flags[expected] {
			t.Errorf("the parser lacks the released flag: weir %s", expected)
		}
	}
}

func TestCLI_DoesNotImportServer(t *testing.T) {
	output, err := exec.Command(testenv.RequireProgram(t, "go"), "list", "-deps", "./internal/cli").Output()
	testenv.RequireNoError(t, err)
	for dependency := range strings.FieldsSeq(string(output)) {
		path, isInModule := strings.CutPrefix(dependency, "github.com/weir-limiter/weir/")
		topLevel, _, _ := strings.Cut(path, "/")
		if isInModule && path != "server/model" && slices.Contains([]string{"server", "store", "web", "push", "limiterd"}, topLevel) {
			t.Errorf("the CLI depends on %s, expected only server/model of the control plane", path)
		}
	}
}
