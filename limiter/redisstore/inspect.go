package redisstore

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Inspect reads INFO from every primary. It uses INFO because managed services disable CONFIG.
func (s *Store) Inspect(ctx context.Context) (inspection storeproto.Inspection, err error) {
	var mu sync.Mutex
	var fingerprints []string
	inspectServer := func(ctx context.Context, client *redis.Client) error {
		info := client.InfoMap(ctx)
		if err := info.Err(); err != nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		fingerprints = append(fingerprints, info.Item("Server", "run_id")+":"+info.Item("Stats", "evicted_keys"))
		if policy := info.Item("Memory", "maxmemory_policy"); policy != "" && policy != "noeviction" {
			inspection.Warning = fmt.Sprintf("Redis has maxmemory-policy %s, which can evict counters: set it to noeviction", policy)
		}
		return nil
	}
	switch client := s.client.(type) {
	case *redis.ClusterClient:
		err = client.ForEachMaster(ctx, inspectServer)
	case *redis.Client:
		err = inspectServer(ctx, client)
	}
	slices.Sort(fingerprints)
	inspection.LossFingerprint = strings.Join(fingerprints, " ")
	return inspection, err
}
