package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/server/model"
)

const (
	// readIdleTimeout detects a dead connection: the server sends a frame every second.
	readIdleTimeout = 15 * time.Second
	// reconnectDelay is the interval of frames, so a retry misses at most one more.
	reconnectDelay = time.Second
	// maxFrameBytes fits a frame with counts for rule.MaxRules rules.
	maxFrameBytes = 64 << 20
	// minPrintedWeight is the lowest sample weight that rounds to more than 1.
	minPrintedWeight = 1.5
)

type tailCommand struct {
	Client clientFlags `embed:""`
	Count  int         `short:"n" placeholder:"N" help:"Stop after this many decisions."`

	Rule     string `group:"Filters" placeholder:"ID" help:"Only this rule."`
	Outcome  string `group:"Filters" help:"Only allowed, refused, would_refuse, or one reason such as shed."`
	Scope    string `group:"Filters" help:"Only rules of this scope."`
	Tenant   string `group:"Filters" help:"Only this tenant."`
	User     string `group:"Filters" help:"Only this user."`
	IP       string `group:"Filters" name:"ip" help:"Only this address."`
	Key      string `group:"Filters" placeholder:"FINGERPRINT" help:"Only the key with this fingerprint."`
	Endpoint string `group:"Filters" placeholder:"PATH" help:"Only this endpoint."`
	Priority string `group:"Filters" help:"Only this priority."`
	From     string `group:"Filters" placeholder:"WORKER" help:"Only the worker with this id."`
}

// Run fails if the first connection fails, or if the server rejects a later one. Otherwise it reconnects.
func (c *tailCommand) Run(ctx context.Context, k *kong.Context) error {
	if _, isFingerprint := rule.ParseFingerprint(c.Key); c.Key != "" && !isFingerprint {
		return errors.New("--key takes a fingerprint (fp:…), as --json and the console show it: a key itself must not be part of a URL")
	}
	err := c.printDecisions(ctx, k)
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c *tailCommand) printDecisions(ctx context.Context, k *kong.Context) error {
	conn, _, err := c.connect(ctx)
	printedCount := 0
	for err == nil {
		frame, readErr := readFrame(ctx, conn)
		if readErr != nil {
			_ = conn.CloseNow()
			conn, err = c.reconnect(ctx, k.Stderr)
			continue
		}
		slices.SortStableFunc(frame.Decisions, func(a, b protocol.Sample) int { return a.At.Compare(b.At) })
		for i := range frame.Decisions {
			err = c.printSample(k.Stdout, &frame.Decisions[i])
			printedCount++
			if err != nil || printedCount == c.Count {
				_ = conn.CloseNow()
				return err
			}
		}
	}
	return err
}

func readFrame(ctx context.Context, conn *websocket.Conn) (frame model.Frame, err error) {
	ctx, cancel := context.WithTimeout(ctx, readIdleTimeout)
	defer cancel()
	err = wsjson.Read(ctx, conn, &frame)
	return frame, err
}

// connect reports isPermanent for an error that a retry cannot fix: any response with a status below 500.
func (c *tailCommand) connect(ctx context.Context) (_ *websocket.Conn, isPermanent bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, readIdleTimeout)
	defer cancel()
	client := c.Client.Connection.newClient()
	query := map[string]string{
		"rule": c.Rule, "outcome": c.Outcome, "scope": c.Scope, "tenant": c.Tenant, "user": c.User, "ip": c.IP,
		"key": c.Key, "endpoint": c.Endpoint, "priority": c.Priority, "worker": c.From,
	}
	streamURL := client.buildURL("/decisions/stream", query)
	conn, response, err := websocket.Dial(ctx, streamURL, &websocket.DialOptions{HTTPClient: httpClient, HTTPHeader: client.buildHeader()})
	switch {
	case err != nil && response != nil:
		return nil, response.StatusCode < http.StatusInternalServerError, client.newResponseError(response, query)
	case err != nil:
		return nil, false, client.newConnectionError(err)
	}
	conn.SetReadLimit(maxFrameBytes)
	return conn, false, nil
}

func (c *tailCommand) reconnect(ctx context.Context, stderr io.Writer) (*websocket.Conn, error) {
	if ctx.Err() == nil {
		fmt.Fprintln(stderr, "The connection was lost; decisions are missed until it is restored.")
	}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(reconnectDelay):
		}
		if conn, isPermanent, err := c.connect(ctx); err == nil || isPermanent {
			return conn, err
		}
	}
}

func (c *tailCommand) printSample(w io.Writer, sample *protocol.Sample) error {
	if c.Client.Output.JSON {
		return json.NewEncoder(w).Encode(sample)
	}
	request := &sample.Request
	attributes := append([]rule.Attribute{
		{Name: rule.AttrTenant, Value: request.Tenant},
		{Name: rule.AttrUser, Value: request.User},
		{Name: rule.AttrKey, Value: sample.MaskedKey},
		{Name: rule.AttrIP, Value: request.IP},
	}, request.Attributes...)
	caller := rule.Match{}
	for _, attribute := range attributes {
		if attribute.Value != "" {
			caller[attribute.Name] = rule.Values{attribute.Value}
		}
	}
	prefix := fmt.Sprintf("%s %-12s %-20s", sample.At.Local().Format("15:04:05.000"), sample.Outcome, cmp.Or(sample.Rule, "-"))
	fields := []string{prefix, request.Method, request.Endpoint, caller.String()}
	if sample.Rule != "" {
		fields = append(fields, fmt.Sprintf("(%d/%d left)", sample.Remaining, sample.Limit))
	}
	if sample.Weight >= minPrintedWeight {
		fields = append(fields, fmt.Sprintf("x%.0f", sample.Weight))
	}
	fields = slices.DeleteFunc(fields, func(field string) bool { return field == "" })
	_, err := fmt.Fprintln(w, sanitizeTerminalText(strings.Join(fields, " ")))
	return err
}
