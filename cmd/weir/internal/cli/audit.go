package cli

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/server/model"
)

type auditCommand struct {
	Client clientFlags `embed:""`
	Limit  int         `default:"50" help:"The number of entries to show."`
	Before int64       `placeholder:"ID" help:"Only the entries below this id."`

	Actor  string         `group:"Filters" help:"Only actors whose name contains this."`
	Action string         `group:"Filters" help:"Only this action, such as token.create, or this kind, such as token."`
	Rule   string         `group:"Filters" placeholder:"ID" help:"Only the revisions and counter resets of this rule."`
	Search string         `group:"Filters" placeholder:"TEXT" help:"Only entries whose target, detail or address contains this."`
	Range  timeRangeFlags `group:"Filters" embed:""`
}

type timeRangeFlags struct {
	Since string `placeholder:"TIME" help:"The start of the range: a date in UTC, or an RFC 3339 time."`
	Until string `placeholder:"TIME" help:"The exclusive end of the range, in the same form."`
}

func (c *auditCommand) Run(ctx context.Context, k *kong.Context) error {
	query := map[string]string{
		"limit": strconv.Itoa(c.Limit), "before": fmt.Sprint(c.Before), "actor": c.Actor, "action": c.Action,
		"rule": c.Rule, "q": c.Search, "from": c.Range.Since, "to": c.Range.Until,
	}
	var page model.AuditPage
	if err := c.Client.Connection.newClient().get(ctx, "/audit", query, &page); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, page, func(w io.Writer) {
		printRow(w, "ID", "WHEN", "WHO", "ADDRESS", "ACTION", "TARGET", "RULES", "DETAIL")
		for _, entry := range page.Entries {
			rules := strings.Join(entry.Rules, ",")
			if omittedCount := entry.RuleCount - len(entry.Rules); omittedCount > 0 {
				rules = fmt.Sprintf("(%d) %s", entry.RuleCount, rules)
			}
			printRow(w, fmt.Sprint(entry.ID), formatTime(entry.At), entry.Actor, entry.Address, entry.Action, entry.Target, truncateCell(rules), entry.Detail)
		}
	})
}
