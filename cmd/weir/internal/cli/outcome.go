package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// rolloutPollInterval is about the duration of a rollout, so --wait usually polls once or twice.
	rolloutPollInterval = 50 * time.Millisecond
	// maxListedWorkers keeps the timeout error readable for a large fleet.
	maxListedWorkers = 10
)

type waitFlags struct {
	Wait        bool          `help:"Return only once every connected worker enforces the change."`
	WaitTimeout time.Duration `default:"30s" help:"How long to wait before failing. The change stays saved."`
}

// writeFlags are the flags of a write whose response is a [model.Outcome].
type writeFlags struct {
	DryRun     bool      `help:"Show the changes and save nothing."`
	IfRevision *int64    `placeholder:"REVISION" help:"Save only if the target (one rule, or all) is unchanged since this revision."`
	Waiting    waitFlags `embed:""`

	// fileWarnings have already been printed, with their file and line.
	fileWarnings rulefile.Errors
}

func (f writeFlags) isFileWarning(serverWarning string) bool {
	return slices.ContainsFunc(f.fileWarnings, func(w rulefile.Error) bool { return strings.HasSuffix(serverWarning, w.Problem) })
}

// writeRules sends request with flags, and reports the outcome.
func (f clientFlags) writeRules(ctx context.Context, k *kong.Context, request apiRequest, flags writeFlags) (outcome model.Outcome, _ error) {
	if request.query == nil {
		request.query = map[string]string{}
	}
	request.query["dry_run"] = strconv.FormatBool(flags.DryRun)
	request.ifRevision = flags.IfRevision
	if _, err := f.Connection.newClient().send(ctx, request, &outcome); err != nil {
		return outcome, err
	}
	printWarnings(k, slices.DeleteFunc(slices.Clone(outcome.Warnings), flags.isFileWarning))
	return outcome, f.reportOutcome(ctx, k, outcome, flags.Waiting)
}

// sendVersioned sends a request about rules, and returns the latest revision from the response's header.
func (f clientFlags) sendVersioned(ctx context.Context, request apiRequest, target any) (revision int64, _ error) {
	header, err := f.Connection.newClient().send(ctx, request, target)
	if err != nil {
		return 0, err
	}
	revision, err = strconv.ParseInt(header.Get("Weir-Revision"), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the response from %s has no Weir-Revision header: check --server", f.Connection.Server)
	}
	return revision, nil
}

func (f clientFlags) reportOutcome(ctx context.Context, k *kong.Context, outcome model.Outcome, flags waitFlags) error {
	err := f.Output.printResult(k, outcome, func(w io.Writer) {
		for _, change := range outcome.Changes {
			printChange(w, "", change)
		}
		printRow(w, summarizeOutcome(outcome))
	})
	if err != nil || outcome.DryRun {
		return err
	}
	return f.reportRollout(ctx, k, outcome.Revision, flags)
}

func printWarnings(k *kong.Context, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(k.Stderr, "warning:", sanitizeTerminalText(warning))
	}
}

func summarizeOutcome(outcome model.Outcome) string {
	counts := map[rule.ChangeKind]int{}
	for _, change := range outcome.Changes {
		counts[change.Kind]++
	}
	switch {
	case len(outcome.Changes) == 0:
		return fmt.Sprintf("No changes at revision %d.", outcome.Revision)
	case outcome.DryRun:
		return fmt.Sprintf("%d to create, %d to update, %d to delete. Nothing was saved; the revision is %d.",
			counts[rule.Created], counts[rule.Updated], counts[rule.Deleted], outcome.Revision)
	}
	return fmt.Sprintf("Saved revision %d: %d created, %d updated, %d deleted.",
		outcome.Revision, counts[rule.Created], counts[rule.Updated], counts[rule.Deleted])
}

var changeSymbols = map[rule.ChangeKind]string{rule.Created: "+", rule.Updated: "~", rule.Deleted: "-"}

func printChange(w io.Writer, indent string, change rule.Change) {
	fmt.Fprintf(w, "%s%s %s\n", indent, changeSymbols[change.Kind], sanitizeTerminalText(change.Rule))
	for _, field := range change.Fields {
		text := field.Before + field.After
		if change.Kind == rule.Updated && !field.IsNote() {
			text = cmp.Or(field.Before, "(unset)") + " -> " + cmp.Or(field.After, "(unset)")
		}
		fmt.Fprintf(w, "%s    %s\n", indent, sanitizeTerminalText(field.Field+": "+text))
	}
}

// reportRollout implements --wait.
func (f clientFlags) reportRollout(ctx context.Context, k *kong.Context, revision int64, flags waitFlags) error {
	if !flags.Wait {
		return nil
	}
	rollout, err := waitForRollout(ctx, f.Connection.newClient(), revision, flags.WaitTimeout)
	if err == nil && !f.Output.JSON {
		fmt.Fprintf(k.Stdout, "Revision %d is live on %d of %s.\n", revision, rollout.Live, formatCount(rollout.Workers, "worker"))
	}
	return err
}

func waitForRollout(ctx context.Context, client apiClient, revision int64, timeout time.Duration) (model.Rollout, error) {
	deadline := time.Now().Add(timeout)
	for {
		var rollout model.Rollout
		if err := client.get(ctx, fmt.Sprintf("/revisions/%d/rollout", revision), nil, &rollout); err != nil {
			return rollout, fmt.Errorf("revision %d is saved, but its rollout is unknown: %w", revision, err)
		}
		if rollout.Live == rollout.Workers {
			return rollout, nil
		}
		if time.Now().After(deadline) {
			return rollout, fmt.Errorf("revision %d is saved, but after %s it is live on only %d of %s; behind: %s",
				revision, timeout, rollout.Live, formatCount(rollout.Workers, "worker"), formatLaggingWorkers(rollout.Behind))
		}
		time.Sleep(rolloutPollInterval)
	}
}

func formatLaggingWorkers(workers []model.Worker) string {
	var descriptions []string
	for _, worker := range workers[:min(len(workers), maxListedWorkers)] {
		descriptions = append(descriptions, strings.TrimSpace(fmt.Sprintf("%s (at %d) %s", worker.ID, worker.Revision, worker.Error)))
	}
	return sanitizeTerminalText(strings.Join(descriptions, ", "))
}
