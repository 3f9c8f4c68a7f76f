package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

// requestFlags describe the request of a check.
type requestFlags struct {
	Key       string            `help:"The caller's API key."`
	Tenant    string            `help:"The caller's tenant."`
	User      string            `help:"The caller's user."`
	IP        string            `name:"ip" help:"The caller's address."`
	Tier      string            `help:"The caller's tier."`
	Endpoint  string            `placeholder:"PATH" help:"The request's path."`
	Method    string            `help:"The HTTP method."`
	Priority  rule.Priority     `help:"One of critical, high, normal and low."`
	Attribute map[string]string `short:"a" mapsep:"none" placeholder:"NAME=VALUE" help:"A custom attribute. Repeat it for more."`
	Unit      map[string]int64  `mapsep:"none" placeholder:"NAME=AMOUNT" help:"An amount for rules with that unit, such as tokens=500. Repeat it for more."`
	Cost      int64             `default:"1" help:"The request's cost; 0 charges nothing."`
}

func (f *requestFlags) buildRequest(path, namespace string) apiRequest {
	check := limiter.Request{
		Key: f.Key, Tenant: f.Tenant, User: f.User, IP: f.IP, Tier: f.Tier, Endpoint: f.Endpoint, Method: f.Method,
		Namespace: namespace, Priority: f.Priority, Cost: f.Cost, Peek: f.Cost == 0, Units: limiter.NewUnits(f.Unit),
	}
	for name, value := range f.Attribute {
		check.Attributes = append(check.Attributes, limiter.Attribute{Name: name, Value: value})
	}
	return apiRequest{method: http.MethodPost, path: path, body: wire.AppendCheck(nil, &check)}
}

type checkCommand struct {
	Worker     string       `default:"http://127.0.0.1:8081" placeholder:"URL" help:"The worker (default: ${default})."`
	CheckToken string       `placeholder:"TOKEN" help:"The worker's --check-token, if it has one."`
	Namespace  string       `placeholder:"NAME" help:"The namespace of the check (default: the worker's)."`
	Output     outputFlags  `embed:""`
	Request    requestFlags `embed:"" group:"The request"`
}

func (c *checkCommand) Run(ctx context.Context, k *kong.Context) error {
	client := apiClient{baseURL: c.Worker, token: c.CheckToken, urlFlag: "--worker", tokenFlag: "--check-token"}
	request := c.Request.buildRequest("/check", c.Namespace)
	request.extraSuccessStatus = http.StatusTooManyRequests
	var reply wire.Reply
	body, err := client.sendAndKeepBody(ctx, request, &reply)
	if err == nil {
		err = c.Output.printResult(k, body, func(w io.Writer) { printRow(w, describeDecision(model.NewDecision(reply.Decision()))) })
	}
	return exitWithPredicate(k, reply.Allowed, err)
}

func describeDecision(decision model.Decision) string {
	text := "Allowed: no rule applies"
	switch {
	case !decision.Allowed && decision.RetryAfterSeconds == 0:
		text = fmt.Sprintf("Refused by %s (%s): a retry cannot succeed", decision.Rule, decision.Reason)
	case !decision.Allowed:
		text = fmt.Sprintf("Refused by %s (%s): retry in %s", decision.Rule, decision.Reason, formatSeconds(decision.RetryAfterSeconds))
	case decision.Rule != "":
		text = fmt.Sprintf("Allowed: %d of %s left under %s", decision.Remaining, joinNonEmpty(fmt.Sprint(decision.Limit), decision.Unit), decision.Rule)
	}
	if decision.Degraded {
		text += ", decided by a failure mode"
	}
	return text + "."
}

type explainCommand struct {
	Client  clientFlags  `embed:""`
	Request requestFlags `embed:"" group:"The request"`
}

func (c *explainCommand) Run(ctx context.Context, k *kong.Context) error {
	var explained model.Explained
	body, err := c.Client.Connection.newClient().sendAndKeepBody(ctx, c.Request.buildRequest("/explain", ""), &explained)
	if err != nil {
		return err
	}
	return c.Client.Output.printResult(k, body, func(w io.Writer) {
		printRow(w, describeDecision(explained.Decision))
		printRow(w, "RULE", "VERDICT", "LEFT", "COST", "RESET", "WHY")
		for _, verdict := range explained.Rules {
			if !verdict.Applies {
				printRow(w, verdict.Rule, "skipped", "-", "-", "-", verdict.Why)
				continue
			}
			outcome := cmp.Or(string(verdict.Refusal), "allowed")
			if verdict.Shadow {
				outcome += " (shadow)"
			}
			balance := fmt.Sprintf("%d/%d", verdict.Remaining, verdict.Limit)
			printRow(w, verdict.Rule, outcome, balance, fmt.Sprint(verdict.Cost), formatSeconds(verdict.ResetSeconds), verdict.Why)
		}
		if explained.Omitted > 0 {
			printRow(w, "Not shown: "+formatCount(explained.Omitted, "other rule")+".")
		}
	})
}
