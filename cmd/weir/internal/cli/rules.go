package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
	"github.com/weir-limiter/weir/server/model"
)

type rulesCommand struct {
	Client clientFlags `embed:""`

	List     listCommand     `cmd:"" help:"List or search the rules."`
	Get      getCommand      `cmd:"" help:"Print one rule, as a file."`
	Export   exportCommand   `cmd:"" help:"Print every rule, as a file."`
	Validate validateCommand `cmd:"" help:"Validate files, without a server."`
	Test     testCommand     `cmd:"" help:"Run the tests of files on virtual time, without a server. Exits with 1 on a mismatch, and 2 on an error."`
	Diff     diffCommand     `cmd:"" help:"Show what applying files would change. Exits with 1 if anything would, and 2 on an error."`
	Apply    applyCommand    `cmd:"" help:"Save the rules of files, in one transaction."`
	Delete   deleteCommand   `cmd:"" help:"Delete a rule and its draft."`
	Try      tryCommand      `cmd:"" help:"Run a rule from a file in shadow. An enforced rule stays enforced, and gets a draft."`
	Trial    trialCommand    `cmd:"" help:"Show what a draft or shadow rule would have refused, and what enforcing it would change."`
	Enforce  enforceCommand  `cmd:"" help:"Enforce a draft or shadow rule."`
	Discard  discardCommand  `cmd:"" help:"Delete a rule's draft."`
	Suggest  suggestCommand  `cmd:"" help:"Suggest limits from the peak demand of the rules' subjects."`
	History  historyCommand  `cmd:"" help:"List the revisions, with their authors."`
	Rollback rollbackCommand `cmd:"" help:"Restore an earlier revision, as a new one."`
	Restore  restoreCommand  `cmd:"" help:"Restore a deleted rule, and change no other."`
}

// clientFlags are the flags of every command that calls the control plane.
type clientFlags struct {
	Connection serverFlags `embed:""`
	Output     outputFlags `embed:""`
}

type ruleArgument struct {
	ID string `arg:"" help:"The rule's id."`
}

func (a ruleArgument) buildPath(suffix string) string {
	return "/rules/" + url.PathEscape(a.ID) + suffix
}

type listCommand struct {
	Search string `placeholder:"TERMS" help:"Only the rules that contain every term: text, or NAME=VALUE for a condition. Give a key as its fingerprint."`
}

func (c *listCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	var set model.RuleSet
	if err := parent.Client.Connection.newClient().get(ctx, "/rules", map[string]string{"q": c.Search}, &set); err != nil {
		return err
	}
	return parent.Client.Output.printResult(k, set, func(w io.Writer) {
		hasNamespaces := slices.ContainsFunc(set.Rules, func(r rule.Rule) bool { return r.Namespace != "" })
		printRuleRow := func(id, namespace string, cells ...string) {
			if hasNamespaces {
				cells = slices.Insert(cells, 0, namespace)
			}
			printRow(w, slices.Insert(cells, 0, id)...)
		}
		printRuleRow("ID", "NAMESPACE", "SCOPE", "LIMIT", "ALGORITHM", "ACTION", "OVERRIDES", "MATCH")
		for _, r := range set.Rules {
			r = r.WithDefaults()
			printRuleRow(r.ID, cmp.Or(r.Namespace, "-"), string(r.Scope), joinNonEmpty(fmt.Sprint(r.Limit), r.Unit)+"/"+string(r.Window),
				string(r.Algorithm), string(r.Action), strconv.Itoa(len(r.Overrides)), truncateCell(cmp.Or(r.Match.String(), "all")))
		}
		printRow(w, fmt.Sprintf("%s at revision %d.", formatCount(len(set.Rules), "rule"), set.Revision))
	})
}

type getCommand struct {
	Rule ruleArgument `embed:""`
}

func (c *getCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	var r rule.Rule
	if err := parent.Client.Connection.newClient().get(ctx, c.Rule.buildPath(""), nil, &r); err != nil {
		return err
	}
	if parent.Client.Output.JSON {
		return printJSON(k.Stdout, r)
	}
	fmt.Fprintln(k.Stdout, "#", sanitizeTerminalText(r.Describe()))
	return parent.Client.Output.printRuleFile(k, []rule.Rule{r})
}

type exportCommand struct {
	Overrides bool `default:"true" negatable:"" help:"Include overrides. Applying a file without them keeps the stored ones."`
}

func (c *exportCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	var set model.RuleSet
	query := map[string]string{"overrides": strconv.FormatBool(c.Overrides)}
	if err := parent.Client.Connection.newClient().get(ctx, "/rules", query, &set); err != nil {
		return err
	}
	return parent.Client.Output.printRuleFile(k, set.Rules)
}

type validateCommand struct {
	Files fileArguments `embed:""`
}

// validationResult is the JSON output of validate.
type validationResult struct {
	Valid     bool            `json:"valid"`
	RuleCount int             `json:"rules"`
	Errors    rulefile.Errors `json:"errors,omitempty"`
	Warnings  rulefile.Errors `json:"warnings,omitempty"`
}

func (c *validateCommand) Run(k *kong.Context, parent *rulesCommand) error {
	rules, warnings, err := c.Files.parseRules()
	result := validationResult{Valid: err == nil, RuleCount: len(rules), Warnings: warnings}
	result.Errors, _ = errors.AsType[rulefile.Errors](err)
	printErr := parent.Client.Output.printResult(k, result, func(w io.Writer) {
		if result.Valid {
			printRow(w, "Valid: "+formatCount(len(rules), "rule")+".")
		}
	})
	return cmp.Or(reportDiagnostics(k, warnings, err), printErr)
}

type historyCommand struct {
	Rule   string `arg:"" optional:"" help:"Only the changes to this rule."`
	Limit  int    `default:"20" help:"The number of revisions to show, newest first."`
	Before int64  `placeholder:"REVISION" help:"Only the revisions below this one."`
	Diff   bool   `help:"Show what each revision changed."`
}

func (c *historyCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	var page model.RevisionPage
	query := map[string]string{"rule": c.Rule, "limit": strconv.Itoa(c.Limit), "before": fmt.Sprint(c.Before)}
	if err := parent.Client.Connection.newClient().get(ctx, "/revisions", query, &page); err != nil {
		return err
	}
	return parent.Client.Output.printResult(k, page, func(w io.Writer) {
		printRow(w, "REVISION", "WHEN", "WHO", "WHAT")
		for _, revision := range page.Revisions {
			printRow(w, fmt.Sprint(revision.Revision), formatTime(revision.At), revision.Actor, revision.Summary)
			if !c.Diff {
				continue
			}
			for _, change := range revision.Changes {
				printChange(w, "\t\t\t", rule.Change{Rule: change.Rule, Kind: change.Kind, Fields: change.Fields})
			}
			if omittedCount := revision.RulesChanged - len(revision.Changes); omittedCount > 0 && c.Rule == "" {
				printRow(w, "", "", "", "and "+formatCount(omittedCount, "other rule"))
			}
		}
	})
}
