package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/server/model"
)

// applyArguments describe the rule set that diff and apply compare with the server's.
type applyArguments struct {
	Files fileArguments `embed:""`
	Prune bool          `help:"Also delete the rules that are not in the files."`
}

func (a applyArguments) apply(ctx context.Context, k *kong.Context, client clientFlags, flags writeFlags) (model.Outcome, error) {
	rules, err := a.Files.loadRules(k, &flags)
	if err != nil {
		return model.Outcome{}, err
	}
	request := apiRequest{method: http.MethodPatch, path: "/rules"}
	if a.Prune {
		request.method = http.MethodPut
	}
	request.body, err = json.Marshal(model.RuleList{Rules: rules})
	if err != nil {
		return model.Outcome{}, err
	}
	return client.writeRules(ctx, k, request, flags)
}

type diffCommand struct {
	Arguments applyArguments `embed:""`
}

func (c *diffCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	outcome, err := c.Arguments.apply(ctx, k, parent.Client, writeFlags{DryRun: true})
	return exitWithPredicate(k, len(outcome.Changes) == 0, err)
}

type applyCommand struct {
	Arguments applyArguments `embed:""`
	Write     writeFlags     `embed:""`
}

func (c *applyCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	_, err := c.Arguments.apply(ctx, k, parent.Client, c.Write)
	return err
}

type rollbackCommand struct {
	Revision int64      `arg:"" help:"The revision to restore."`
	Rule     *string    `placeholder:"ID" help:"Roll back only this rule."`
	Write    writeFlags `embed:""`
}

func (c *rollbackCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	request := apiRequest{method: http.MethodPost, path: fmt.Sprintf("/revisions/%d/rollback", c.Revision)}
	if c.Rule != nil {
		if *c.Rule == "" { // as when a script's variable is unset
			return errors.New("--rule is empty: name a rule, or omit the flag to roll back every rule")
		}
		request.query = map[string]string{"rule": *c.Rule}
	}
	_, err := parent.Client.writeRules(ctx, k, request, c.Write)
	return err
}

// ruleAction is the arguments of a write to one rule that has no body.
type ruleAction struct {
	Rule  ruleArgument `embed:""`
	Write writeFlags   `embed:""`
}

func (a ruleAction) send(ctx context.Context, k *kong.Context, client clientFlags, method, pathSuffix string) error {
	_, err := client.writeRules(ctx, k, apiRequest{method: method, path: a.Rule.buildPath(pathSuffix)}, a.Write)
	return err
}

type restoreCommand struct {
	Action ruleAction `embed:""`
}

func (c *restoreCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	return c.Action.send(ctx, k, parent.Client, http.MethodPost, "/restore")
}

type deleteCommand struct {
	Rule    ruleArgument `embed:""`
	Waiting waitFlags    `embed:""`
}

func (c *deleteCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	// Unlike DELETE /rules/{id}, this returns the changes, which include the rule's draft.
	body, err := json.Marshal(model.RuleMerge{Delete: []string{c.Rule.ID}})
	if err != nil {
		return err
	}
	_, err = parent.Client.writeRules(ctx, k, apiRequest{method: http.MethodPatch, path: "/rules", body: body}, writeFlags{Waiting: c.Waiting})
	return err
}
