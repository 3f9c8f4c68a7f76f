package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/cmd/weir/internal/ruletest"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/server/model"
)

type testCommand struct {
	Files fileArguments `embed:""`
}

// testResult is the JSON output of test.
type testResult struct {
	PassedCount int                 `json:"passed"`
	FailedCount int                 `json:"failed"`
	Mismatches  []ruletest.Mismatch `json:"mismatches"`
}

func (c *testCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	result, warnings, err := c.runTests(ctx, parent.Client.Connection.Namespace)
	if err := reportDiagnostics(k, warnings, err); err != nil {
		return predicateError{err}
	}
	err = parent.Client.Output.printResult(k, result, func(w io.Writer) {
		for _, mismatch := range result.Mismatches {
			printRow(w, mismatch.String())
		}
		printRow(w, fmt.Sprintf("%s passed, %d failed.", formatCount(result.PassedCount, "test"), result.FailedCount))
	})
	return exitWithPredicate(k, result.FailedCount == 0, err)
}

func (c *testCommand) runTests(ctx context.Context, selectedNamespace *string) (result testResult, warnings rulefile.Errors, _ error) {
	files, err := c.Files.readFiles()
	if err != nil {
		return result, nil, err
	}
	rules, tests, warnings, err := rulefile.ParseTests(files)
	if err != nil {
		return result, nil, err
	}
	if len(tests) == 0 {
		return result, warnings, errors.New("the files have no `tests`")
	}
	var namespace string
	if selectedNamespace != nil && *selectedNamespace != model.NoNamespace {
		namespace = *selectedNamespace
	}
	for i := range rules {
		rules[i].Namespace = cmp.Or(rules[i].Namespace, namespace)
	}
	result.Mismatches = []ruletest.Mismatch{}
	for _, test := range tests {
		mismatches, err := ruletest.Run(ctx, rules, test, namespace)
		if err != nil {
			return result, warnings, err
		}
		result.Mismatches = append(result.Mismatches, mismatches...)
		if len(mismatches) == 0 {
			result.PassedCount++
		} else {
			result.FailedCount++
		}
	}
	return result, warnings, nil
}
