package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

type fileArguments struct {
	Files []string `arg:"" name:"file" help:"A YAML or JSON file, a directory of them, or - for standard input."`
}

func (a fileArguments) readFiles() ([]rulefile.File, error) {
	var files []rulefile.File
	for _, path := range a.Files {
		found, err := readPath(path)
		if err != nil {
			return nil, err
		}
		files = append(files, found...)
	}
	return files, nil
}

func readPath(path string) ([]rulefile.File, error) {
	if path != "-" {
		return rulefile.Open(path)
	}
	file, err := rulefile.Read("(standard input)", os.Stdin)
	return []rulefile.File{file}, err
}

func (a fileArguments) parseRules() (_ []rule.Rule, warnings rulefile.Errors, _ error) {
	files, err := a.readFiles()
	if err != nil {
		return nil, nil, err
	}
	return rulefile.ParseAll(files)
}

// loadRules parses the files, prints their warnings and errors, and records the warnings in flags.
func (a fileArguments) loadRules(k *kong.Context, flags *writeFlags) ([]rule.Rule, error) {
	rules, warnings, err := a.parseRules()
	flags.fileWarnings = warnings
	return rules, reportDiagnostics(k, warnings, err)
}

// reportDiagnostics prints each warning, and each error in err, as a file:line message that editors can link.
// It returns a summary of err.
func reportDiagnostics(k *kong.Context, warnings rulefile.Errors, err error) error {
	for _, warning := range warnings {
		warning.Problem = "warning: " + warning.Problem
		fmt.Fprintln(k.Stderr, sanitizeTerminalText(warning.Error()))
	}
	fileErrors, ok := errors.AsType[rulefile.Errors](err)
	if !ok {
		return err
	}
	for _, fileErr := range fileErrors {
		fmt.Fprintln(k.Stderr, sanitizeTerminalText(fileErr.Error()))
	}
	return fmt.Errorf("found %s", formatCount(len(fileErrors), "problem"))
}
