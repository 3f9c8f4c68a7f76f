package cli

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
)

type bansCommand struct {
	List listBansCommand `cmd:"" help:"List the active bans, newest first."`
	Lift liftBanCommand  `cmd:"" help:"Lift a ban and reset its counter."`
}

type listBansCommand struct {
	Client clientFlags `embed:""`
	Limit  int         `default:"100" help:"The number of bans to show, at most 500."`
	Before string      `placeholder:"CURSOR" help:"Continue the listing that printed this cursor."`

	Rule   string `group:"Filters" placeholder:"ID" help:"Only the bans of this rule."`
	Search string `group:"Filters" placeholder:"TEXT" help:"Only subjects that contain this."`
}

func (c *listBansCommand) Run(ctx context.Context, k *kong.Context) error {
	query := map[string]string{"limit": strconv.Itoa(c.Limit), "before": c.Before, "rule": c.Rule, "q": c.Search}
	var page model.BanPage
	if err := c.Client.Connection.newClient().get(ctx, "/bans", query, &page); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, page, func(w io.Writer) {
		printRow(w, "ID", "RULE", "SUBJECT", "LEVEL", "EXPIRES", "ENFORCED")
		for _, ban := range page.Bans {
			printRow(w, ban.ID, ban.Rule, ban.Subject, strconv.Itoa(ban.Level), formatTime(ban.Expires), strconv.FormatBool(!ban.Shadow))
		}
		if page.Next != "" {
			printRow(w, "More follow: add --before "+page.Next)
		}
	})
}

type liftBanCommand struct {
	Client clientFlags `embed:""`
	ID     string      `arg:"" help:"The ban's id, from weir bans list."`
}

func (c *liftBanCommand) Run(ctx context.Context, k *kong.Context) error {
	var ban limiter.Ban
	request := apiRequest{method: http.MethodDelete, path: "/bans/" + url.PathEscape(c.ID)}
	if _, err := c.Client.Connection.newClient().send(ctx, request, &ban); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, ban, func(w io.Writer) {
		printRow(w, "Lifted the ban of "+ban.Subject+" under "+ban.Rule+".")
	})
}
