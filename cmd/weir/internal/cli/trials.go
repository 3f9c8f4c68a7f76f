package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

type tryCommand struct {
	Files   fileArguments `embed:""`
	Rule    string        `placeholder:"ID" help:"The rule to try, if the files contain several."`
	Replace bool          `help:"Replace the rule's existing draft."`
	Write   writeFlags    `embed:""`
}

func (c *tryCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	rules, err := c.Files.loadRules(k, &c.Write)
	if err != nil {
		return err
	}
	if c.Rule != "" {
		rules = slices.DeleteFunc(rules, func(r rule.Rule) bool { return r.ID != c.Rule })
		if len(rules) == 0 {
			return fmt.Errorf("--rule: the files contain no rule %q", c.Rule)
		}
	}
	if len(rules) != 1 {
		return fmt.Errorf("the files contain %s: select one with --rule", formatCount(len(rules), "rule"))
	}
	request := apiRequest{
		method: http.MethodPut,
		path:   ruleArgument{rules[0].ID}.buildPath("/trial"),
		query:  map[string]string{"replace": strconv.FormatBool(c.Replace)},
	}
	request.body, err = json.Marshal(rules[0])
	if err != nil {
		return err
	}
	_, err = parent.Client.writeRules(ctx, k, request, c.Write)
	return err
}

type trialCommand struct {
	Rule ruleArgument `embed:""`
}

func (c *trialCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	var trial model.Trial
	if err := parent.Client.Connection.newClient().get(ctx, c.Rule.buildPath("/trial"), nil, &trial); err != nil {
		return err
	}
	return parent.Client.Output.printResult(k, trial, func(w io.Writer) {
		printRow(w, summarizeTrial(trial))
		printRow(w, fmt.Sprintf("Enforcing it at revision %d would change:", trial.Version))
		for _, change := range trial.Changes {
			printChange(w, "", change)
		}
	})
}

func summarizeTrial(trial model.Trial) string {
	result := trial.Result
	if result.Checks == 0 {
		return fmt.Sprintf("%s has matched no checks since %s.", trial.Shadow, formatTime(result.From))
	}
	percent := 100 * float64(result.WouldRefuse) / float64(result.Checks)
	return fmt.Sprintf("%s would have refused %d of %d checks (%.3g%%) since %s.", trial.Shadow, result.WouldRefuse, result.Checks, percent, formatTime(result.From))
}

type enforceCommand struct {
	Action ruleAction `embed:""`
}

func (c *enforceCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	return c.Action.send(ctx, k, parent.Client, http.MethodPost, "/trial/enforce")
}

type discardCommand struct {
	Action ruleAction `embed:""`
}

func (c *discardCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	return c.Action.send(ctx, k, parent.Client, http.MethodDelete, "/trial")
}
