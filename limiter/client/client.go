// Package client checks requests on remote workers, and applies a failure mode when none responds.
package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json/v2"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weir-limiter/weir/internal/urlutil"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/affinity"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/rule"
)

const (
	// defaultTimeout exceeds a worker's own wait for a nearby Redis (100 ms), as in the gateway files.
	defaultTimeout = 250 * time.Millisecond
	// maxIdleConnections per worker covers 50,000 checks a second that take 5 ms each.
	maxIdleConnections = 256
	// idleConnectionTimeout is below a worker's idle timeout, so that the client closes first.
	idleConnectionTimeout = 90 * time.Second
)

// Config has the workers and the failure mode.
type Config struct {
	// Workers are base URLs, such as http://10.0.0.7:8081. One balancer in front of many is enough.
	Workers []string
	// Token is the workers' --check-token.
	Token string
	// Timeout applies to one worker. A check, with failover, takes at most twice as long. The default is 250 ms.
	Timeout time.Duration
	// OnFailure decides while no worker responds: open (the default) allows, closed refuses, and local uses Fallback.
	OnFailure rule.FailureMode
	Fallback  guard.Limiter
	// Reach, when set, sends each subject to that many of the workers. Give them the same --reach.
	Reach int
	// Affinity returns the subject for Reach. The default is the tenant, else the key, user or address.
	Affinity func(*limiter.Request) string
	TLS      *tls.Config
	// Logger records when a worker fails or recovers. The default is [slog.Default].
	Logger *slog.Logger
}

// Client is a [guard.Limiter] backed by remote workers. It is safe for concurrent use.
type Client struct {
	config    Config
	transport *http.Transport
	workers   map[string]*worker
	picker    *affinity.Picker
	rotation  atomic.Uint64
}

// ErrNoWorker is returned by Settle when no worker responds.
var ErrNoWorker = errors.New("no worker responded")

// fallbackTicketPrefix marks the tickets of Fallback, which no worker can settle.
const fallbackTicketPrefix = "fallback:"

// New validates config. It opens no connection.
func New(config Config) (*Client, error) {
	config.Timeout = cmp.Or(config.Timeout, defaultTimeout)
	config.OnFailure = cmp.Or(config.OnFailure, rule.FailOpen)
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Workers = slices.Clone(config.Workers)
	if config.Affinity == nil {
		config.Affinity = func(r *limiter.Request) string { return cmp.Or(r.Tenant, r.Key, r.User, r.IP) }
	}
	switch {
	case len(config.Workers) == 0:
		return nil, errors.New("client: Workers is empty")
	case !slices.Contains(rule.FailureModes, config.OnFailure):
		return nil, fmt.Errorf("client: OnFailure is %q, not open, local or closed", config.OnFailure)
	case (config.OnFailure == rule.FailLocal) != (config.Fallback != nil):
		return nil, errors.New("client: Fallback and the failure mode local must be set together")
	}
	c := &Client{
		config: config, workers: map[string]*worker{}, picker: affinity.New(config.Workers),
		transport: &http.Transport{TLSClientConfig: config.TLS, MaxIdleConnsPerHost: maxIdleConnections, IdleConnTimeout: idleConnectionTimeout, DisableCompression: true},
	}
	for _, address := range config.Workers {
		if u, err := url.Parse(address); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
			return nil, fmt.Errorf("client: the worker %q is not a URL such as http://10.0.0.7:8081", urlutil.RemoveUserInfo(address))
		}
		c.workers[address] = &worker{client: c, url: strings.TrimSuffix(address, "/")}
	}
	return c, nil
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Check sends request to a worker. A decision of the failure mode is marked Degraded. The only errors are a
// [*limiter.RequestError], and that of ctx if it was cancelled. Durations in the decision are whole seconds.
func (c *Client) Check(ctx context.Context, request limiter.Request) (limiter.Decision, error) {
	if request.AdHoc.Window != 0 || request.KeyFingerprint != "" {
		return limiter.Decision{}, &limiter.RequestError{Field: "request", Problem: "AdHoc and KeyFingerprint can't be sent to a worker"}
	}
	request.Endpoint, _, _ = strings.Cut(request.Endpoint, "?") // no rule sees the query, which may be long or secret
	var reply wire.Reply
	err := c.postWithFailover(ctx, c.orderWorkers(&request), "/check", wire.AppendCheck(nil, &request), func(body []byte) error {
		reply = wire.Reply{}
		switch err := json.Unmarshal(body, &reply); {
		case err != nil || !reply.Allowed && reply.Reason == "":
			return errors.New("the response is not a decision")
		case reply.Degraded && reply.Rule == "":
			return errors.New("the worker has no rules yet")
		}
		return nil
	})
	if errors.Is(err, ErrNoWorker) {
		return c.applyFailureMode(ctx, request)
	}
	return reply.Decision(), err
}

func (c *Client) applyFailureMode(ctx context.Context, request limiter.Request) (limiter.Decision, error) {
	switch c.config.OnFailure {
	case rule.FailClosed:
		return limiter.Decision{Degraded: true, Reason: limiter.StoreUnavailable, Reset: retryDelay, RetryAfter: retryDelay}, nil
	case rule.FailLocal:
		decision, err := c.config.Fallback.Check(ctx, request)
		decision.Degraded = true
		if decision.Ticket != "" {
			decision.Ticket = fallbackTicketPrefix + decision.Ticket
		}
		return decision, err
	default:
		return limiter.Decision{Allowed: true, Degraded: true}, nil
	}
}

// Settle is [limiter.Limiter.Settle] on any worker that responds, or else [ErrNoWorker].
func (c *Client) Settle(ctx context.Context, settlement limiter.Settlement) (counted bool, err error) {
	if ticket, local := strings.CutPrefix(settlement.Ticket, fallbackTicketPrefix); local && c.config.Fallback != nil {
		settlement.Ticket = ticket
		return c.config.Fallback.Settle(ctx, settlement)
	}
	var reply struct {
		Counted bool `json:"counted"`
	}
	err = c.postWithFailover(ctx, c.rotateWorkers(c.config.Workers), "/settle", wire.AppendSettlement(nil, settlement), func(body []byte) error {
		return json.Unmarshal(body, &reply)
	})
	return reply.Counted, err
}

// orderWorkers returns the workers to try: the subject's Reach workers in round-robin order, and then the others.
func (c *Client) orderWorkers(request *limiter.Request) []string {
	subject := c.config.Affinity(request)
	if c.config.Reach <= 0 || subject == "" {
		return c.rotateWorkers(c.config.Workers)
	}
	ranked := c.picker.Pick(subject, len(c.workers))
	preferredCount := min(c.config.Reach, len(ranked))
	return append(c.rotateWorkers(ranked[:preferredCount]), ranked[preferredCount:]...)
}

func (c *Client) rotateWorkers(workers []string) []string {
	first := c.rotation.Add(1) % uint64(len(workers))
	return slices.Concat(workers[first:], workers[:first])
}

// postWithFailover posts body to each worker in turn, until one rejects the request or decode accepts its response.
func (c *Client) postWithFailover(ctx context.Context, addresses []string, path string, body []byte, decode func([]byte) error) error {
	deadline := time.Now().Add(2 * c.config.Timeout)
	for _, address := range addresses {
		// A much shorter timeout would mark a healthy worker as failed.
		timeout := min(c.config.Timeout, time.Until(deadline))
		if timeout < c.config.Timeout/2 || ctx.Err() != nil {
			break
		}
		w := c.workers[address]
		if !w.allowRequest() {
			continue
		}
		requestErr, workerErr := w.postBody(ctx, timeout, path, body, decode)
		if workerErr == nil || ctx.Err() == nil { // the caller's own cancellation is no failure of the worker
			w.recordResult(workerErr)
		}
		if workerErr == nil {
			return requestErr
		}
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err()
	}
	return ErrNoWorker
}
