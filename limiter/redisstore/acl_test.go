package redisstore

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

func readDocumentedACL(t *testing.T) []string {
	manual, err := os.ReadFile("../../docs/consistency.md")
	testenv.RequireNoError(t, err)
	acl := regexp.MustCompile("~w1:[^`\n]+").Find(manual)
	if acl == nil {
		t.Fatal("consistency.md has no ACL, expected one that starts with ~w1:")
	}
	return strings.Fields(string(acl))
}

func TestACL_DocumentedRules(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartRedisCluster(t)
	single := testenv.StartRedis(t)
	for url, nodes := range map[string][]*testenv.RedisServer{single.URL: {single}, cluster.URL: append(cluster.Primaries, cluster.Replica)} {
		for _, node := range nodes {
			node.Do(append([]string{"ACL", "SETUSER", "weir", "on", ">secret"}, readDocumentedACL(t)...)...)
			node.Do("CONFIG", "SET", "maxmemory-policy", "volatile-lru")
		}
		f := newFleet(t, strings.Replace(url, "://", "://weir:secret@", 1), 2, longTimeout, fivePerDayRule+buildRulePerAlgorithm("consistency: strict")+`
  - {id: slots, scope: key, algorithm: concurrency, limit: 1, window: 1h}`)
		f.waitUntilLimitIsShared()
		requests := []limiter.Request{{Key: "k"}}
		for i := range rateAlgorithmFields {
			requests = append(requests, limiter.Request{Tenant: "acme", Tier: strconv.Itoa(i), Cost: 60, WantTicket: true})
		}
		for _, request := range requests {
			admitted := f.expectAdmitted(1, 2, request)
			_, err := f.workers[0].Settle(t.Context(), limiter.Settlement{Ticket: admitted[0].Ticket, Status: 503})
			testenv.RequireNoError(t, err)
		}
		f.waitForEachStatus("the eviction policy is reported", func(s limiter.Status) bool { return strings.Contains(s.Warning, "volatile-lru") })

		for _, node := range nodes {
			if denied := node.Do("ACL", "LOG"); denied != "" {
				t.Errorf("ACL LOG of %s = %q, expected no denial", url, denied)
			}
		}
		client := redis.NewClient(&redis.Options{Addr: nodes[0].Addr, Username: "weir", Password: "secret"})
		for _, command := range [][]any{{"FLUSHALL"}, {"FLUSHDB"}, {"KEYS", "*"}, {"SCRIPT", "FLUSH"}, {"FUNCTION", "FLUSH"}, {"GET", "other"}} {
			if err := client.Do(t.Context(), command...).Err(); !redis.HasErrorPrefix(err, "NOPERM") {
				t.Errorf("%v: error = %v, expected NOPERM", command, err)
			}
		}
		testenv.RequireNoError(t, client.Close())
	}
}
