package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/limiter/directory"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// importBatchRows is stored in about a second, so progress is frequent and other writes wait little. Key IDs are
	// random, so a batch of any size rewrites much of their index, and smaller ones make an import slower.
	importBatchRows = 50_000
	// importBatchBytes ends a batch of long rows far below the server's limit of 64 MiB.
	importBatchBytes = 8 << 20
)

// maxKeyInputBytes is the size of the largest body of POST /keys, so the server refuses a key that is cut short here.
const maxKeyInputBytes = 1 << 20

type tenantsCommand struct {
	List   listTenantsCommand   `cmd:"" help:"List or search the tenants."`
	Set    setTenantCommand     `cmd:"" help:"Create a tenant, or change the given fields."`
	Delete deleteTenantCommand  `cmd:"" help:"Delete a tenant and its keys."`
	Import importTenantsCommand `cmd:"" help:"Import tenants and keys from CSV or JSON Lines."`
}

type keysCommand struct {
	List   listKeysCommand  `cmd:"" help:"List the registered keys."`
	Add    addKeyCommand    `cmd:"" help:"Register the key on standard input, or one with a given SHA-256."`
	Delete deleteKeyCommand `cmd:"" help:"Delete a key."`
}

type pageFlags struct {
	Limit  int `default:"1000" env:"-" help:"The number of rows to show."`
	Offset int `env:"-" help:"The number of rows to skip."`
}

func (f pageFlags) addTo(query map[string]string) map[string]string {
	query["limit"] = strconv.Itoa(f.Limit)
	query["offset"] = strconv.Itoa(f.Offset)
	return query
}

func (f pageFlags) printHint(w io.Writer, hasMore bool) {
	if hasMore {
		printRow(w, fmt.Sprintf("More rows follow: use --offset %d.", f.Offset+f.Limit))
	}
}

type listTenantsCommand struct {
	Client clientFlags `embed:""`
	Search string      `arg:"" optional:"" env:"-" help:"Part of an id, in any case."`
	Tier   string      `env:"-" help:"Only this tier."`
	Page   pageFlags   `embed:""`
}

func (c *listTenantsCommand) Run(ctx context.Context, k *kong.Context) error {
	var page model.TenantPage
	if err := c.Client.Connection.newClient().get(ctx, "/tenants", c.Page.addTo(map[string]string{"q": c.Search, "tier": c.Tier}), &page); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, page, func(w io.Writer) {
		printRow(w, "TENANT", "TIER", "BILLING ANCHOR", "ATTRIBUTES")
		for _, tenant := range page.Tenants {
			printRow(w, tenant.ID, tenant.Tier, tenant.BillingAnchor, tenant.FormatAttributes())
		}
		c.Page.printHint(w, c.Page.Offset+len(page.Tenants) < page.Total)
	})
}

type setTenantCommand struct {
	Client        clientFlags       `embed:""`
	ID            string            `arg:"" env:"-" help:"The tenant's id."`
	Tier          string            `env:"-" help:"The tier."`
	BillingAnchor string            `env:"-" placeholder:"DATE" help:"A date such as 2031-01-17. Billing months start on its day."`
	Attribute     map[string]string `env:"-" mapsep:"none" placeholder:"NAME=VALUE" help:"A custom attribute."`
}

func (c *setTenantCommand) Run(ctx context.Context, k *kong.Context) error {
	row := directory.Row{NewKey: directory.NewKey{Tenant: c.ID}, Tier: c.Tier, BillingAnchor: c.BillingAnchor, Attributes: c.Attribute}
	tenant := directory.Tenant{ID: c.ID, Tier: c.Tier, BillingAnchor: c.BillingAnchor, Attributes: c.Attribute}
	if err := tenant.Validate(); err != nil {
		return err
	}
	client := c.Client.Connection.newClient()
	outcome, _, err := client.importRows(ctx, []directory.Row{row}, false)
	if err != nil {
		return err
	}
	printWarnings(k, outcome.Warnings)
	if err := client.get(ctx, "/tenants/"+url.PathEscape(c.ID), nil, &tenant); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, tenant, func(w io.Writer) {
		printRow(w, "Saved:", tenant.ID, tenant.Tier, tenant.BillingAnchor, tenant.FormatAttributes())
	})
}

type deleteTenantCommand struct {
	Connection serverFlags `embed:""`
	ID         string      `arg:"" env:"-" help:"The tenant's id."`
}

func (c *deleteTenantCommand) Run(ctx context.Context) error {
	_, err := c.Connection.newClient().send(ctx, apiRequest{method: http.MethodDelete, path: "/tenants/" + url.PathEscape(c.ID)}, nil)
	return err
}

type importTenantsCommand struct {
	Client clientFlags `embed:""`
	File   *os.File    `arg:"" env:"-" help:"The file, or - for standard input."`
	DryRun bool        `env:"-" help:"Show what would change, and store nothing."`
}

// Run validates the whole file before it sends the first batch.
func (c *importTenantsCommand) Run(ctx context.Context, k *kong.Context) error {
	defer c.File.Close()
	records, err := directory.Read(c.File)
	if err != nil {
		return fmt.Errorf("%s: %w; nothing was imported", c.File.Name(), err)
	}
	rows := make([]directory.Row, 0, len(records.Tenants)+len(records.Keys))
	for _, tenant := range records.Tenants {
		rows = append(rows, directory.Row{NewKey: directory.NewKey{Tenant: tenant.ID}, Tier: tenant.Tier, BillingAnchor: tenant.BillingAnchor, Attributes: tenant.Attributes})
	}
	for _, key := range records.Keys {
		rows = append(rows, directory.Row{NewKey: key})
	}
	total := model.DirectoryOutcome{DryRun: c.DryRun}
	doneCount := 0
	isSplit := false
	for _, part := range [][]directory.Row{rows[:len(records.Tenants)], rows[len(records.Tenants):]} {
		for len(part) > 0 {
			outcome, sentCount, err := c.Client.Connection.newClient().importRows(ctx, part, c.DryRun)
			if err != nil {
				return fmt.Errorf("stopped after %d of %d records, and is safe to repeat: %w", doneCount, len(rows), err)
			}
			if doneCount < len(records.Tenants) { // a dry run of keys would count their new tenants again
				total.TenantsCreated += outcome.TenantsCreated
				total.TenantsUpdated += outcome.TenantsUpdated
			}
			total.Warnings = append(total.Warnings, outcome.Warnings...)
			total.KeysCreated += outcome.KeysCreated
			total.KeysReplaced += outcome.KeysReplaced
			doneCount += sentCount
			isSplit = isSplit || sentCount < len(part)
			part = part[sentCount:]
			if isSplit {
				fmt.Fprintf(k.Stderr, "%d of %d records\n", doneCount, len(rows))
			}
		}
	}
	total.Warnings = slices.Compact(slices.Sorted(slices.Values(total.Warnings))) // each batch repeats them
	printWarnings(k, total.Warnings)
	return c.Client.Output.printResult(k, total, func(w io.Writer) {
		prefix := "Imported "
		if c.DryRun {
			prefix = "Dry run, nothing was stored. Would import "
		}
		fmt.Fprintln(w, prefix+total.Describe()+".")
	})
}

// importRows sends the first batch of rows, and returns its length.
func (c apiClient) importRows(ctx context.Context, rows []directory.Row, dryRun bool) (outcome model.DirectoryOutcome, sentCount int, err error) {
	var body []byte
	for ; sentCount < min(len(rows), importBatchRows) && len(body) < importBatchBytes; sentCount++ {
		line, err := json.Marshal(&rows[sentCount])
		if err != nil {
			return outcome, 0, err
		}
		body = append(append(body, line...), '\n')
	}
	_, err = c.send(ctx, apiRequest{method: http.MethodPost, path: "/directory/import", query: map[string]string{"dry_run": strconv.FormatBool(dryRun)}, body: body}, &outcome)
	return outcome, sentCount, err
}

type listKeysCommand struct {
	Client clientFlags `embed:""`
	Tenant string      `arg:"" optional:"" env:"-" help:"Only this tenant's keys."`
	Page   pageFlags   `embed:""`
}

func (c *listKeysCommand) Run(ctx context.Context, k *kong.Context) error {
	var page model.KeyPage
	if err := c.Client.Connection.newClient().get(ctx, "/keys", c.Page.addTo(map[string]string{"tenant": c.Tenant}), &page); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, page, func(w io.Writer) {
		printRow(w, "ID", "TENANT", "USER", "NAME", "EXPIRES")
		for _, key := range page.Keys {
			expires := "never"
			if !key.Expires.IsZero() {
				expires = formatTime(key.Expires)
			}
			printRow(w, key.ID.String(), key.Tenant, key.User, key.Name, expires)
		}
		c.Page.printHint(w, page.More)
	})
}

type addKeyCommand struct {
	Client  clientFlags `embed:""`
	Tenant  string      `arg:"" env:"-" help:"The key's tenant."`
	SHA256  string      `name:"sha256" env:"-" placeholder:"HEX" help:"The key's SHA-256, in place of the key on standard input."`
	User    string      `env:"-" help:"The key's user."`
	Name    string      `env:"-" help:"A label."`
	Expires time.Time   `env:"-" placeholder:"TIME" help:"When the key loses its tenant, such as 2031-01-31T18:00:00Z."`
}

func (c *addKeyCommand) Run(ctx context.Context, k *kong.Context) error {
	newKey := directory.NewKey{SHA256: c.SHA256, Tenant: c.Tenant, User: c.User, Name: c.Name, Expires: c.Expires}
	if c.SHA256 == "" {
		text, err := io.ReadAll(io.LimitReader(os.Stdin, maxKeyInputBytes))
		if err != nil {
			return err
		}
		newKey.Key = strings.TrimSpace(string(text))
		if strings.Contains(newKey.Key, "\n") {
			return errors.New("standard input has several lines: use weir tenants import for several keys")
		}
	}
	body, err := json.Marshal(newKey)
	if err != nil {
		return err
	}
	var key directory.Key
	if _, err := c.Client.Connection.newClient().send(ctx, apiRequest{method: http.MethodPost, path: "/keys", body: body}, &key); err != nil {
		return err
	}
	return c.Client.Output.printResult(k, key, func(w io.Writer) { printRow(w, key.ID.String()) })
}

type deleteKeyCommand struct {
	Connection serverFlags     `embed:""`
	ID         directory.KeyID `arg:"" env:"-" help:"The key's id, not the key."`
}

func (c *deleteKeyCommand) Run(ctx context.Context) error {
	_, err := c.Connection.newClient().send(ctx, apiRequest{method: http.MethodDelete, path: "/keys/" + c.ID.String()}, nil)
	return err
}

type quotasCommand struct {
	Client         clientFlags `embed:""`
	Tenant         string      `arg:"" optional:"" env:"-" help:"Show every quota of this tenant, instead of the most used of all tenants."`
	MinUsedPercent float64     `env:"-" placeholder:"N" help:"Without a tenant: only the quotas used to at least this percentage."`
	Page           pageFlags   `embed:""`
}

func (c *quotasCommand) Run(ctx context.Context, k *kong.Context) error {
	path, query := "/quotas", c.Page.addTo(map[string]string{"min_used_percent": fmt.Sprint(c.MinUsedPercent)})
	if c.Tenant != "" {
		path, query = "/tenants/"+url.PathEscape(c.Tenant)+"/quotas", nil
	}
	page := model.QuotaPage{Complete: true}
	body, err := c.Client.Connection.newClient().sendAndKeepBody(ctx, apiRequest{method: http.MethodGet, path: path, query: query}, &page)
	if err != nil {
		return err
	}
	return c.Client.Output.printResult(k, body, func(w io.Writer) {
		printRow(w, "TENANT", "RULE", "USED", "LIMIT", "PERCENT", "RESETS IN")
		for _, row := range page.Quotas {
			used := fmt.Sprint(row.Used)
			if row.Degraded {
				used = "at least " + used
			}
			printRow(w, cmp.Or(row.Tenant, c.Tenant), row.Rule, used, joinNonEmpty(fmt.Sprint(row.Limit), row.Unit), fmt.Sprintf("%d%%", int(row.ComputeUsedPercent())), formatSeconds(row.ResetSeconds))
		}
		c.Page.printHint(w, page.More)
		if !page.Complete {
			printRow(w, "Too many tenants might qualify to read them all: raise --min-used-percent.")
		}
	})
}
