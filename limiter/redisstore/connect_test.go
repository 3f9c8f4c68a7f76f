package redisstore

import (
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
)

func TestOpen_InvalidURL(t *testing.T) {
	for url, expected := range map[string]string{
		"":                                                  "must start with redis://",
		"localhost:6379":                                    "must start with redis://",
		"redis:localhost":                                   "must start with redis://",
		"http://:hunter2@localhost":                         "must start with redis://",
		"redis+ring://:hunter2@localhost":                   "neither sentinel nor cluster",
		"redis://:hunter2%@localhost":                       "percent-encoded",
		"redis://:hunter2/x@localhost":                      "percent-encoded",
		"redis://:/hunter2@localhost":                       "percent-encoded",
		"redis://:12?hunter2@localhost":                     "percent-encoded",
		"redis://:12#hunter2@localhost":                     "percent-encoded",
		"redis://:hunter2@localhost/one":                    "invalid database number",
		"redis://:hunter2@localhost?colour=red":             "unexpected option: colour",
		"redis://localhost?ca_file=ca.pem":                  "start the URL with rediss",
		"rediss://localhost?ca_file=missing.pem":            "ca_file: open missing.pem",
		"rediss://localhost?ca_file=tls.go":                 "contains no PEM certificate",
		"rediss://localhost?cert_file=tls.go":               "must both be set",
		"redis+cluster://:hunter2@localhost/3":              "only database 0",
		"redis+cluster://:hunter2@localhost?addr=other":     "unable to parse addr",
		"redis+sentinel://:hunter2@localhost":               "?master_name=NAME",
		"redis+sentinel://localhost?password=hunter2%":      "percent-encode",
		"redis://localhost?master_name=m&replica_only=true": "can't go to a replica",
	} {
		if _, err := Open(url); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Open(%q): error = %v, expected %q and no password", url, err, expected)
		}
	}
}

// expectDegradedCause expects a worker on url to be degraded, with cause in its status.
func expectDegradedCause(t *testing.T, url, cause string) {
	t.Helper()
	worker := startWorker(t, openStore(t, url), longTimeout, fivePerDayRule)
	testenv.WaitUntil(t, "the worker's status names "+cause, func() bool { return strings.Contains(worker.Status().Cause, cause) })
	if d, err := worker.Check(t.Context(), limiter.Request{User: "u"}); err != nil || !d.Allowed || !d.Degraded {
		t.Errorf("decision = %+v, error = %v, expected a degraded admission", d, err)
	}
	_ = worker.Close(t.Context()) // fails, because Redis is unreachable
}

func expectSharedLimit(t *testing.T, url string) {
	t.Helper()
	newFleet(t, url, 2, longTimeout, fivePerDayRule).waitUntilLimitIsShared()
}

func TestOpen_PasswordAndDatabase(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t, "--requirepass", "p@ss/word", "--user", "weir", "on", ">secret", "~*", "+@all")
	expectSharedLimit(t, " redis://:p%40ss%2Fword@"+redis.Addr+"\n")
	expectSharedLimit(t, "redis://weir:secret@"+redis.Addr+"/3")
	expectDegradedCause(t, redis.URL, "NOAUTH")
	expectDegradedCause(t, "redis://:wrong@"+redis.Addr, "WRONGPASS")
}

func TestOpen_SentinelPasswords(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedisSentinel(t)
	for _, sentinel := range redis.Sentinels[1:] {
		sentinel.Kill()
	}
	redis.Primary.Do("ACL", "SETUSER", "weir", "on", ">for-redis", "~*", "+@all")
	redis.Sentinels[0].Do("ACL", "SETUSER", "default", ">for-sentinel")
	expectSharedLimit(t, "redis+sentinel://:for-sentinel@"+redis.Sentinels[0].Addr+"?master_name=weir&username=weir&password=for-redis")
	expectDegradedCause(t, "redis+sentinel://:for-sentinel@"+redis.Sentinels[0].Addr+"?master_name=typo", "master_name")
}

func TestOpen_WrongTopology(t *testing.T) {
	t.Parallel()
	expectDegradedCause(t, testenv.StartRedisCluster(t).Primaries[0].URL, "must start with redis+cluster://")
	expectDegradedCause(t, "redis+cluster://"+testenv.StartRedis(t).Addr, "cluster support disabled")
}
