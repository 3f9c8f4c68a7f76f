package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

type overridesCommand struct {
	Client clientFlags `embed:""`

	List   listOverridesCommand  `cmd:"" help:"List a rule's overrides, in evaluation order."`
	Set    setOverrideCommand    `cmd:"" help:"Add a pinned override, replacing any with the same match. --limit 0 blocks."`
	Edit   editOverrideCommand   `cmd:"" help:"Change the given fields of an override, and keep the others."`
	Delete deleteOverrideCommand `cmd:"" help:"Delete an override."`
}

type listOverridesCommand struct {
	Rule   ruleArgument `embed:""`
	Search string       `placeholder:"TERMS" help:"Only the overrides that contain every term. Give a key as its fingerprint."`
	Limit  int          `default:"1000" help:"The number of overrides to show."`
	Offset int          `help:"The number of overrides to skip."`
}

func (c *listOverridesCommand) Run(ctx context.Context, k *kong.Context, parent *overridesCommand) error {
	var page model.OverridePage
	query := map[string]string{"q": c.Search, "limit": strconv.Itoa(c.Limit), "offset": strconv.Itoa(c.Offset)}
	revision, err := parent.Client.sendVersioned(ctx, apiRequest{method: http.MethodGet, path: c.Rule.buildPath("/overrides"), query: query}, &page)
	if err != nil {
		return err
	}
	return parent.Client.Output.printResult(k, page, func(w io.Writer) {
		printOverrides(w, page.Overrides...)
		printRow(w, fmt.Sprintf("%d of %s at revision %d.", len(page.Overrides), formatCount(page.Total, "override"), revision))
	})
}

func printOverrides(w io.Writer, overrides ...model.NamedOverride) {
	printRow(w, "ID", "LIMIT", "BURST", "EXPIRES", "PINNED", "MATCH", "REASON")
	for _, named := range overrides {
		override := named.Override
		expires := "never"
		if !override.Expires.IsZero() {
			expires = formatTime(override.Expires)
		}
		burst := "-" // the rule's, scaled
		if override.Burst != 0 {
			burst = fmt.Sprint(override.Burst)
		}
		printRow(w, named.ID, fmt.Sprint(override.Limit), burst, expires, strconv.FormatBool(named.Pinned), truncateCell(override.Match.String()), truncateCell(override.Reason))
	}
}

// overrideWriteFlags are the flags of every write of one override.
type overrideWriteFlags struct {
	IfRevision *int64    `placeholder:"REVISION" help:"Save only if the rule and its overrides are unchanged since this revision."`
	Waiting    waitFlags `embed:""`
}

// sendOverride writes body, and prints the override as stored.
func (f overrideWriteFlags) sendOverride(ctx context.Context, k *kong.Context, client clientFlags, request apiRequest, body any) (err error) {
	request.ifRevision = f.IfRevision
	request.body, err = json.Marshal(body)
	if err != nil {
		return err
	}
	var stored model.NamedOverride
	revision, err := client.sendVersioned(ctx, request, &stored)
	if err != nil {
		return err
	}
	printWarnings(k, stored.Warnings)
	if err := client.Output.printResult(k, stored, func(w io.Writer) { printOverrides(w, stored) }); err != nil {
		return err
	}
	return client.reportRollout(ctx, k, revision, f.Waiting)
}

// The flags that describe an override have no environment variable, so that one set for another command, such as
// WEIR_LIMIT, cannot change an override.
type setOverrideCommand struct {
	Rule    ruleArgument       `embed:""`
	Match   []string           `arg:"" name:"name=value" sep:"none" help:"A condition, such as tenant=acme. Repeat a name for alternatives."`
	Limit   int64              `required:"" env:"-" help:"The subject's limit; 0 blocks."`
	Burst   int64              `env:"-" help:"The subject's burst (default: the rule's, scaled)."`
	Expires string             `env:"-" default:"never" placeholder:"WHEN" help:"A duration such as 1h or 7d, an RFC 3339 time, or never (the default)."`
	Reason  string             `env:"-" help:"Why the override exists."`
	Write   overrideWriteFlags `embed:""`
}

func (c *setOverrideCommand) Run(ctx context.Context, k *kong.Context, parent *overridesCommand) (err error) {
	override := rule.Override{Match: rule.Match{}, Limit: c.Limit, Burst: c.Burst, Reason: c.Reason}
	for i, condition := range c.Match {
		name, value, found := strings.Cut(condition, "=")
		if !found || value == "" { // the condition is not quoted, because it may be an API key
			return fmt.Errorf("condition %d must have the form NAME=VALUE, such as tenant=acme", i+1)
		}
		override.Match[name] = append(override.Match[name], value)
	}
	override.Expires, err = parseExpiry(c.Expires, time.Now())
	if err != nil {
		return err
	}
	return c.Write.sendOverride(ctx, k, parent.Client, apiRequest{method: http.MethodPost, path: c.Rule.buildPath("/overrides")}, override)
}

// parseExpiry returns the zero time for "never".
func parseExpiry(text string, now time.Time) (time.Time, error) {
	if text == "never" {
		return time.Time{}, nil
	}
	if expiry, err := time.Parse(time.RFC3339, text); err == nil {
		return expiry, nil
	}
	duration, err := rule.ParseWindow(text)
	if err != nil {
		return time.Time{}, fmt.Errorf("--expires: %q is not a duration such as 1h or 7d, a time such as 2031-01-31T18:00:00Z, or never", text)
	}
	return now.Add(duration.Length()), nil
}

type overrideArguments struct {
	Rule     ruleArgument `embed:""`
	Override string       `arg:"" help:"The override's id, from weir overrides list."`
}

func (a overrideArguments) buildPath() string {
	return a.Rule.buildPath("/overrides/" + url.PathEscape(a.Override))
}

type editOverrideCommand struct {
	Target  overrideArguments  `embed:""`
	Limit   *int64             `env:"-" help:"The new limit; 0 blocks."`
	Burst   *int64             `env:"-" help:"The new burst; 0 scales the rule's."`
	Expires *string            `env:"-" placeholder:"WHEN" help:"A duration from now such as 1h or 7d, an RFC 3339 time, or never."`
	Reason  *string            `env:"-" help:"The new reason."`
	Write   overrideWriteFlags `embed:""`
}

func (c *editOverrideCommand) Run(ctx context.Context, k *kong.Context, parent *overridesCommand) error {
	change := model.OverrideChange{Limit: c.Limit, Burst: c.Burst, Reason: c.Reason}
	if c.Expires != nil {
		expiry, err := parseExpiry(*c.Expires, time.Now())
		if err != nil {
			return err
		}
		change.NeverExpires = expiry.IsZero()
		if !change.NeverExpires {
			change.Expires = &expiry
		}
	}
	return c.Write.sendOverride(ctx, k, parent.Client, apiRequest{method: http.MethodPatch, path: c.Target.buildPath()}, change)
}

type deleteOverrideCommand struct {
	Target overrideArguments  `embed:""`
	Write  overrideWriteFlags `embed:""`
}

func (c *deleteOverrideCommand) Run(ctx context.Context, k *kong.Context, parent *overridesCommand) error {
	revision, err := parent.Client.sendVersioned(ctx, apiRequest{method: http.MethodDelete, path: c.Target.buildPath(), ifRevision: c.Write.IfRevision}, nil)
	if err != nil {
		return err
	}
	outcome := model.Outcome{Revision: revision, Changed: true, Changes: []rule.Change{{Rule: c.Target.Rule.ID, Kind: rule.Updated}}}
	return parent.Client.reportOutcome(ctx, k, outcome, c.Write.Waiting)
}
