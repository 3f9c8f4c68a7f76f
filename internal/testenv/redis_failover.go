package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
)

// failoverTimeoutMillis is how long a primary may be unresponsive before a failover. It exceeds the
// scheduling stalls of a busy machine.
const failoverTimeoutMillis = "2000"

// RedisSentinel is a primary and its replica, monitored by three sentinels.
type RedisSentinel struct {
	URL              string
	Primary, Replica *RedisServer
	Sentinels        []*RedisServer
}

// StartRedisSentinel returns once the sentinels are able to fail over.
func StartRedisSentinel(t testing.TB) *RedisSentinel {
	t.Helper()
	SkipIfShort(t)
	s := &RedisSentinel{Primary: StartRedis(t), Replica: StartRedis(t)}
	s.Replica.ReplicateFrom(s.Primary)
	config := fmt.Sprintf("sentinel monitor weir 127.0.0.1 %s 2\nsentinel down-after-milliseconds weir %s\nsentinel failover-timeout weir %[2]s\n",
		s.Primary.port, failoverTimeoutMillis)
	for range 3 {
		file := filepath.Join(t.TempDir(), "sentinel.conf")
		RequireNoError(t, os.WriteFile(file, []byte(config), 0o600))
		s.Sentinels = append(s.Sentinels, startRedisProcess(t, []string{file, "--sentinel"}))
	}
	for _, sentinel := range s.Sentinels {
		sentinel.WaitForReply("slaves=1,sentinels=3", "INFO", "sentinel")
	}
	s.URL = fmt.Sprintf("redis+sentinel://%s?master_name=weir&addr=%s&addr=%s", s.Sentinels[0].Addr, s.Sentinels[1].Addr, s.Sentinels[2].Addr)
	return s
}

// RedisCluster is three primaries, and a replica of the first.
type RedisCluster struct {
	URL       string
	Primaries []*RedisServer
	Replica   *RedisServer
}

// StartRedisCluster returns once every slot is served, and the first primary can be replaced.
func StartRedisCluster(t testing.TB) *RedisCluster {
	t.Helper()
	SkipIfShort(t)
	const primaries, slots = 3, 16384
	var nodes []*RedisServer
	for i := range primaries + 1 {
		bus := strconv.Itoa(ReservePort(t))
		node := StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", failoverTimeoutMillis,
			"--cluster-replica-validity-factor", "0", "--repl-ping-replica-period", "1")
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < primaries {
			node.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/primaries), strconv.Itoa((i+1)*slots/primaries-1))
		}
		for _, other := range nodes {
			other.Do("CLUSTER", "MEET", "127.0.0.1", node.port, bus)
		}
		nodes = append(nodes, node)
	}
	c := &RedisCluster{Primaries: nodes[:primaries], Replica: nodes[primaries]}
	c.URL = "redis+cluster://" + nodes[0].Addr + "?addr=" + nodes[1].Addr
	first := nodes[0].Do("CLUSTER", "MYID")
	c.Replica.WaitForReply(first, "CLUSTER", "NODES")
	c.Replica.Do("CLUSTER", "REPLICATE", first)
	c.Replica.WaitForReply("master_link_status:up", "INFO", "replication")
	for _, node := range nodes {
		node.WaitForReply("cluster_state:ok", "CLUSTER", "INFO")
		node.WaitForReply("slave "+first, "CLUSTER", "NODES")
	}
	return c
}
