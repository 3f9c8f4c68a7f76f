// Package redisstore shares a fleet's counters through Redis: one node, Sentinel or a Cluster.
package redisstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/internal/periodic"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Store is a limiter.Store on Redis.
type Store struct {
	client redis.UniversalClient
	script *redis.Script
	// cluster is nil for a single node and for Sentinel. shardByHashTag is nil until its slot map has been read.
	cluster        *redis.ClusterClient
	shardByHashTag atomic.Pointer[[hashtable.HashTagCount]uint16]

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open accepts these URLs, each also with rediss for TLS and with the options of go-redis:
//
//	redis://user:password@host:6379/0
//	redis+sentinel://host:26379?master_name=NAME&password=PASSWORD&addr=other:26379
//	redis+cluster://user:password@host:6379?addr=other:6379
//
// With rediss, ca_file=PATH names a private CA, and cert_file and key_file a client certificate.
// A Sentinel URL's user:password@ is for the sentinels, and its username and password options for Redis.
//
// It doesn't wait for Redis, so a worker can start without it.
func Open(url string) (*Store, error) {
	client, err := newClient(url)
	if err != nil {
		return nil, fmt.Errorf("redis URL: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{client: client, script: redis.NewScript(buildScript()), stop: stop}
	s.cluster, _ = client.(*redis.ClusterClient)
	if s.cluster != nil {
		s.background.Go(func() { s.watchShards(ctx) })
	}
	return s, nil
}

// Close closes the connections. Close the limiter first, so that it can send its last report.
func (s *Store) Close() error {
	s.stop()
	err := s.client.Close()
	s.background.Wait()
	return err
}

// IsPartitioned reports whether Redis is a Cluster.
func (s *Store) IsPartitioned() bool { return s.cluster != nil }

// ShardOf returns the index of the primary that holds hashTag.
func (s *Store) ShardOf(hashTag uint16) int {
	if shards := s.shardByHashTag.Load(); shards != nil {
		return int(shards[hashTag])
	}
	return 0
}

// watchShards keeps shardByHashTag current until ctx ends. Primaries are indexed in the order of their first hash
// tag, which a failover does not change.
func (s *Store) watchShards(ctx context.Context) {
	var keys [hashtable.HashTagCount]string
	for hashTag := range keys {
		keys[hashTag] = formatKey(uint16(hashTag), counterKey, 0)
	}
	updateShards := func() {
		var shards [hashtable.HashTagCount]uint16
		indexByPrimary := map[*redis.Client]uint16{}
		for hashTag, key := range keys {
			primary, err := s.cluster.MasterForKey(ctx, key)
			if err != nil {
				return // Exchange fails with the same error, and reports it
			}
			if _, isKnown := indexByPrimary[primary]; !isKnown {
				indexByPrimary[primary] = uint16(len(indexByPrimary))
			}
			shards[hashTag] = indexByPrimary[primary]
		}
		s.shardByHashTag.Store(&shards)
	}
	updateShards()
	periodic.Run(ctx, slotMapReloadInterval, updateShards)
}

// Exchange runs batch: as one script call on a single node, and as one pipelined call per hash tag on a Cluster.
func (s *Store) Exchange(ctx context.Context, batch *storeproto.Batch) error {
	calls, indexInCall := splitBatch(batch, s.IsPartitioned())
	if len(calls) == 0 { // the circuit breaker's probe
		calls = append(calls, &scriptCall{hashTag: s.findHashTag(batch.Shard)})
	}
	for _, call := range calls {
		call.encode(batch, indexInCall)
	}
	commands := s.runScript(ctx, calls)
	// Decoding overwrites inputs, so it starts only when no retry can be needed.
	for _, command := range commands {
		if err := command.Err(); err != nil {
			return s.describeError(err)
		}
	}
	for i, call := range calls {
		reply, _ := commands[i].Val().(string) // any other type fails to decode
		now, err := call.decode([]byte(reply))
		if err != nil {
			return err
		}
		if call.heartbeat != nil || i == 0 {
			batch.Now = now
			batch.IsSenderUnknown = call.isSenderUnknown && call.heartbeat != nil
		}
	}
	return nil
}

// findHashTag returns a hash tag that shard holds.
func (s *Store) findHashTag(shard int) uint16 {
	for hashTag := range uint16(hashtable.HashTagCount) {
		if s.ShardOf(hashTag) == shard {
			return hashTag
		}
	}
	return storeproto.MembershipHashTag
}

func (s *Store) runScript(ctx context.Context, calls []*scriptCall) []*redis.Cmd {
	commands := make([]*redis.Cmd, len(calls))
	if len(calls) == 1 {
		commands[0] = s.script.Run(ctx, s.client, calls[0].keys, calls[0].input)
		return commands
	}
	pipeline := s.client.Pipeline()
	for i, call := range calls {
		commands[i] = s.script.EvalSha(ctx, pipeline, call.keys, call.input)
	}
	_, _ = pipeline.Exec(ctx) // each command carries its own error
	// In a pipeline, the client does not fall back from EVALSHA to EVAL.
	for i, call := range calls {
		if redis.HasErrorPrefix(commands[i].Err(), "NOSCRIPT") {
			commands[i] = s.script.Run(ctx, s.client, call.keys, call.input)
		}
	}
	return commands
}

// describeError adds the cause to an error that comes from a wrong URL.
func (s *Store) describeError(err error) error {
	switch {
	case !s.IsPartitioned() && (redis.HasErrorPrefix(err, "MOVED") || redis.HasErrorPrefix(err, "CROSSSLOT")):
		return fmt.Errorf("this Redis is a Cluster, so its URL must start with redis+cluster://: %w", err)
	case errors.Is(err, redis.Nil): // the script never returns nil, so this comes from a sentinel
		return errors.New("no sentinel monitors a master with the URL's master_name")
	}
	return err
}
