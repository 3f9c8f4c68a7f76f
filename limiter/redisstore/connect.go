package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// The engine has its own timeouts, retries and circuit breaker, so the client fails fast.
const (
	// defaultDialTimeout allows for a TCP and a TLS handshake between regions.
	defaultDialTimeout = time.Second
	// defaultMaxRetries covers a connection that was closed while idle. A retry is safe, because batches are idempotent.
	defaultMaxRetries = 1
	// slotMapReloadInterval bounds how long a Cluster failover goes unnoticed when the old primary does not respond.
	slotMapReloadInterval = 500 * time.Millisecond
	// fallbackReadTimeout is above any deadline that an exchange carries, so that the deadline decides.
	fallbackReadTimeout = time.Minute
)

// newClient parses rawURL. Its errors never quote the URL, which may contain a password.
func newClient(rawURL string) (redis.UniversalClient, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil || hasUnescapedPassword(u) {
		return nil, errors.New("not a URL: write redis://[user:password@]host:port, with special characters in the password percent-encoded")
	}
	scheme, topology, _ := strings.Cut(u.Scheme, "+")
	if scheme != "redis" && scheme != "rediss" || u.Opaque != "" {
		return nil, errors.New("the URL must start with redis://, redis+sentinel:// or redis+cluster://, or with rediss for TLS")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errors.New("invalid options: join them with &, and percent-encode special characters")
	}
	tlsOptions, err := extractTLSOptions(query, scheme == "rediss")
	if err != nil {
		return nil, err
	}
	u.Scheme = scheme
	u.RawQuery = query.Encode()
	switch {
	case topology == "sentinel" || topology == "" && query.Has("master_name"):
		return newSentinelClient(u, tlsOptions)
	case topology == "cluster" || topology == "" && query.Has("addr"):
		return newClusterClient(u, tlsOptions)
	case topology != "":
		return nil, fmt.Errorf("%q is neither sentinel nor cluster", topology)
	}
	return newSingleNodeClient(u, tlsOptions)
}

// hasUnescapedPassword detects a password with /, ? or # in it. go-redis would take a part of it for a path or an
// option, and quote that in an error.
func hasUnescapedPassword(u *url.URL) bool {
	firstOption, _, _ := strings.Cut(u.RawQuery, "=")
	return u.Fragment != "" || strings.Contains(u.Path, "@") || u.User == nil && strings.Contains(firstOption, "@")
}

func newSingleNodeClient(u *url.URL, tlsOptions tlsOptions) (redis.UniversalClient, error) {
	options, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, err
	}
	tlsOptions.applyTo(options.TLSConfig)
	options.ContextTimeoutEnabled = true
	options.DialerRetries = 1
	options.DialTimeout = cmp.Or(options.DialTimeout, defaultDialTimeout)
	options.MaxRetries = cmp.Or(options.MaxRetries, defaultMaxRetries)
	return redis.NewClient(options), nil
}

func newSentinelClient(u *url.URL, tlsOptions tlsOptions) (redis.UniversalClient, error) {
	options, err := redis.ParseFailoverURL(u.String())
	switch {
	case err != nil:
		return nil, err
	case options.MasterName == "":
		return nil, errors.New("a Sentinel URL needs the master's name: add ?master_name=NAME")
	case options.RouteByLatency || options.RouteRandomly || options.ReplicaOnly:
		return nil, errors.New("every call writes, so it can't go to a replica: remove route_by_latency, route_randomly and replica_only")
	}
	tlsOptions.applyTo(options.TLSConfig)
	options.ContextTimeoutEnabled = true
	options.DialerRetries = 1
	options.DialTimeout = cmp.Or(options.DialTimeout, defaultDialTimeout)
	options.MaxRetries = cmp.Or(options.MaxRetries, defaultMaxRetries)
	options.Dialer = newNodeDialer(options.TLSConfig, options.DialTimeout)
	// The client moves on from an unresponsive sentinel only if the read times out well within one dial. So the
	// options get a short timeout, and the copy of the client that talks to the primary gets a long one.
	primaryTimeout := cmp.Or(options.ReadTimeout, fallbackReadTimeout)
	options.ReadTimeout = options.DialTimeout / 5
	return redis.NewFailoverClient(options).WithTimeout(primaryTimeout), nil
}

func newClusterClient(u *url.URL, tlsOptions tlsOptions) (redis.UniversalClient, error) {
	if strings.Trim(u.Path, "/0") != "" {
		return nil, errors.New("a Cluster has only database 0: remove the path")
	}
	options, err := redis.ParseClusterURL(u.String())
	if err != nil {
		return nil, err
	}
	tlsOptions.applyTo(options.TLSConfig)
	options.ContextTimeoutEnabled = true
	options.DialerRetries = 1
	options.DialTimeout = cmp.Or(options.DialTimeout, defaultDialTimeout)
	options.ClusterStateReloadInterval = slotMapReloadInterval
	options.Dialer = newNodeDialer(options.TLSConfig, options.DialTimeout)
	cluster := redis.NewClusterClient(options)
	cluster.OnNewNode(func(node *redis.Client) { node.AddHook(defaultTimeoutHook(options.DialTimeout / 2)) })
	return cluster, nil
}

// defaultTimeoutHook sets a deadline on commands that have none. The Cluster client requests the slot map from one
// node at a time, and would wait five seconds for an unresponsive primary before it learns of the failover.
type defaultTimeoutHook time.Duration

func (h defaultTimeoutHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		if _, hasDeadline := ctx.Deadline(); !hasDeadline {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, time.Duration(h))
			defer cancel()
		}
		return next(ctx, command)
	}
}

func (defaultTimeoutHook) DialHook(next redis.DialHook) redis.DialHook { return next }

func (defaultTimeoutHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
