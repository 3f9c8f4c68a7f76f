package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/internal/demand"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

type refusalsCommand struct {
	Client clientFlags `embed:""`
	Order  string      `default:"time" enum:"time,count" help:"List the latest minutes first, or the largest counts: ${enum}."`
	Limit  int         `default:"100" help:"The number of rows to show."`
	Offset int         `help:"The number of rows to skip."`

	Range  timeRangeFlags `group:"Filters" embed:""`
	Rule   string         `group:"Filters" placeholder:"ID" help:"Only this rule."`
	Reason string         `group:"Filters" help:"Only this reason, such as limit or shed."`
	Tenant string         `group:"Filters" help:"Only this tenant."`
	User   string         `group:"Filters" help:"Only this user."`
	Key    string         `group:"Filters" env:"-" placeholder:"FINGERPRINT" help:"Only the key with this fingerprint (fp:…)."`
	IP     string         `group:"Filters" name:"ip" placeholder:"ADDRESS" help:"Only this address."`
}

func (c *refusalsCommand) Run(ctx context.Context, k *kong.Context) error {
	if _, isFingerprint := rule.ParseFingerprint(c.Key); c.Key != "" && !isFingerprint {
		return fmt.Errorf("--key takes a fingerprint (%s…), so that no key is sent in a URL", rule.FingerprintPrefix)
	}
	query := map[string]string{
		"from": c.Range.Since, "to": c.Range.Until, "rule": c.Rule, "reason": c.Reason, "tenant": c.Tenant, "user": c.User, "key": c.Key, "ip": c.IP,
		"order": c.Order, "limit": strconv.Itoa(c.Limit), "offset": strconv.Itoa(c.Offset),
	}
	var page model.RefusalPage
	if err := c.Client.Connection.newClient().get(ctx, "/refusals", query, &page); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, page, func(w io.Writer) {
		printRow(w, "MINUTE", "COUNT", "RULE", "REASON", "LIMIT", "TENANT", "USER", "KEY", "ADDRESS", "EXAMPLE")
		for _, r := range page.Refusals {
			example := ""
			if r.Example != nil {
				example = truncateCell(r.Example.Request.Method + " " + r.Example.Request.Endpoint)
			}
			omitted := "-"
			if r.Summed {
				omitted = "(summed)"
			}
			printRow(w, formatTime(r.Minute), fmt.Sprint(r.Count), r.Rule, r.Reason, fmt.Sprint(r.Limit),
				cmp.Or(r.Tenant, omitted), cmp.Or(r.User, omitted), cmp.Or(r.Key, omitted), cmp.Or(r.IP, omitted), example)
		}
		if page.More {
			printRow(w, fmt.Sprintf("More rows follow: use --offset %d.", c.Offset+len(page.Refusals)))
		}
		if !page.Complete {
			printRow(w, "Incomplete: some refusals in this range are summed over their subjects, or are no longer kept.")
		}
	})
}

type suggestCommand struct {
	IDs        []string `arg:"" optional:"" name:"id" help:"The rules to analyze. By default, all that limit a cost per window."`
	Last       string   `default:"1d" help:"The length of the range, up to 30d."`
	Percentile float64  `default:"99" help:"The percentile of the subjects' peaks to start from."`
	Margin     float64  `default:"20" help:"The percentage to add."`
}

func (c *suggestCommand) Run(ctx context.Context, k *kong.Context, parent *rulesCommand) error {
	client := parent.Client.Connection.newClient()
	ids, err := c.listRuleIDs(ctx, client)
	if err != nil {
		return err
	}
	query := map[string]string{"last": c.Last, "percentile": fmt.Sprint(c.Percentile), "margin": fmt.Sprint(c.Margin)}
	results := make([]model.Demand, len(ids))
	for i, id := range ids {
		if err := client.get(ctx, ruleArgument{id}.buildPath("/demand"), query, &results[i]); err != nil {
			return err
		}
	}
	return parent.Client.Output.printResult(k, results, func(w io.Writer) {
		printRow(w, "ID", "LIMIT", "SUBJECTS", "P50", "P90", "P99", "MAX", "SUGGESTED", "NOTE")
		for _, d := range results {
			suggestion := fmt.Sprintf("%d/%s", d.Suggestion.Limit, d.Window)
			if d.Suggestion.Limit == 0 {
				suggestion = "-"
			}
			printRow(w, d.Rule, fmt.Sprintf("%d/%s", d.Limit, d.Window), fmt.Sprint(d.Subjects),
				fmt.Sprint(d.Peak.P50), fmt.Sprint(d.Peak.P90), fmt.Sprint(d.Peak.P99), fmt.Sprint(d.Peak.Max), suggestion, describeDemand(d))
		}
	})
}

func (c *suggestCommand) listRuleIDs(ctx context.Context, client apiClient) (ids []string, err error) {
	if len(c.IDs) > 0 {
		return c.IDs, nil
	}
	var set model.RuleSet
	err = client.get(ctx, "/rules", nil, &set)
	for _, r := range set.Rules {
		if r = r.WithDefaults(); demand.IsMeasurable(&r) {
			ids = append(ids, r.ID)
		}
	}
	return ids, err
}

func describeDemand(d model.Demand) (note string) {
	switch {
	case d.Subjects == 0:
		return "no traffic"
	case d.TooLoose:
		note = "far too loose"
	default:
		note = formatCount(int(d.WouldRefuse.Subjects), "subject") + " over the limit"
	}
	if d.Partial {
		note += "; no window has ended, so the suggestion is too low"
	}
	if d.Estimated {
		note += " (estimated)"
	}
	return note
}
