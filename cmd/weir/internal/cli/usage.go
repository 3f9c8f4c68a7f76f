package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/server/model"
)

type usageCommand struct {
	Client clientFlags `embed:""`
	By     string      `default:"total" enum:"hour,day,billing_period,total" help:"The period that a row sums: ${enum}."`
	Split  bool        `help:"Split a rule with a unit by its other per attributes, such as model."`
	CSV    bool        `name:"csv" help:"Print every row as CSV."`
	BOM    bool        `name:"bom" default:"true" negatable:"" help:"Start the CSV with a byte order mark, so that Excel opens it as UTF-8."`
	Limit  int         `default:"1000" help:"The number of rows to show, except with --csv."`
	Offset int         `help:"The number of rows to skip, except with --csv."`

	Range  timeRangeFlags `group:"Filters" embed:""`
	Tenant string         `group:"Filters" help:"Only the tenant with exactly this name."`
	Search string         `group:"Filters" placeholder:"TEXT" help:"Only the tenants whose name contains this, in any case."`
	Rule   string         `group:"Filters" placeholder:"ID" help:"Only this rule."`
	Region string         `group:"Filters" help:"Only this region."`
}

func (c *usageCommand) Run(ctx context.Context, k *kong.Context) error {
	request := apiRequest{method: http.MethodGet, path: "/usage", query: map[string]string{
		"from": c.Range.Since, "to": c.Range.Until, "tenant": c.Tenant, "q": c.Search, "rule": c.Rule, "region": c.Region,
		"by": c.By, "limit": strconv.Itoa(c.Limit), "offset": strconv.Itoa(c.Offset),
	}}
	if c.Split {
		request.query["split"] = "true"
	}
	if c.CSV {
		return c.printCSV(ctx, k.Stdout, request)
	}
	var page model.UsagePage
	if _, err := c.Client.Connection.newClient().send(ctx, request, &page); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, page, func(w io.Writer) { c.printRows(w, page) })
}

func (c *usageCommand) printRows(w io.Writer, page model.UsagePage) {
	firstColumn := 0
	if c.By == "total" {
		firstColumn = 1 // a total has no period
	}
	printRow(w, []string{"FROM", "TENANT", "RULE", "REGION", "COST"}[firstColumn:]...)
	for _, row := range page.Usage {
		printRow(w, []string{formatTime(row.Hour), row.Tenant, joinNonEmpty(row.Rule, row.Attributes), row.Region, joinNonEmpty(fmt.Sprint(row.Cost), row.Unit)}[firstColumn:]...)
	}
	if page.More {
		printRow(w, fmt.Sprintf("More rows follow: use --offset %d, or --csv.", c.Offset+len(page.Usage)))
	}
	for _, total := range page.Totals {
		printRow(w, fmt.Sprintf("Total under %s: %s.", total.Rule, joinNonEmpty(fmt.Sprint(total.Cost), total.Unit)))
	}
}

func (c *usageCommand) printCSV(ctx context.Context, w io.Writer, request apiRequest) error {
	if c.Client.Output.JSON {
		return errors.New("--csv conflicts with --json: give only one")
	}
	request.query["format"] = "csv"
	request.query["bom"] = strconv.FormatBool(c.BOM)
	response, err := c.Client.Connection.newClient().open(ctx, request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if _, err := io.Copy(w, response.Body); err != nil {
		return fmt.Errorf("the export is incomplete: %w", err)
	}
	return nil
}

// joinNonEmpty appends suffix after a space, unless it is empty.
func joinNonEmpty(text, suffix string) string {
	if suffix == "" {
		return text
	}
	return text + " " + suffix
}
