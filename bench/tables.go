package main

import (
	"fmt"
	"time"

	"github.com/weir-limiter/weir/rule"
)

const (
	defaultKeyCount = 100_000
	// unreachableLimit is a limit per minute that even a single hot key does not reach.
	unreachableLimit = 1_000_000_000
)

func withLimit(n int64, window rule.Window) func(*rule.Rule) {
	return func(r *rule.Rule) { r.Limit, r.Window = n, window }
}

func withConsistency(c rule.Consistency) func(*rule.Rule) {
	return func(r *rule.Rule) { r.Consistency = c }
}

func withAlgorithm(algorithm rule.Algorithm) func(*rule.Rule) {
	return func(r *rule.Rule) {
		r.Algorithm = algorithm
		if algorithm == rule.GCRA {
			r.Burst = r.Limit
		}
	}
}

// newDefaultRow is a closed loop over defaultKeyCount keys.
func newDefaultRow(name string, start starter) row {
	return newClosedLoopRow(name, start, permuteKeys(defaultKeyCount))
}

func newPerMinuteBenchmark(keys int) libraryBenchmark {
	return libraryBenchmark{Library: "Weir", Keys: keys, Limit: perMinuteLimit, Window: time.Minute, Cores: 1}
}

var (
	allLibraries = []string{"sethvargo/go-limiter", "throttled", "x/time/rate in a sharded map", "Weir"}
	middlewares  = []string{"go-chi/httprate", "Weir's middleware"}
	hotKey       = libraryBenchmark{Keys: 1, Limit: unreachableLimit, Window: time.Minute, Cores: 1}
)

// buildHeadlineTables returns the tables that run by default.
func buildHeadlineTables(s settings) []table {
	million, twoCores := newPerMinuteBenchmark(1_000_000), newPerMinuteBenchmark(1_000_000)
	twoCores.Cores = 2
	return []table{
		{"http", "Over HTTP, 100,000 keys", 3, throughputColumns, []row{
			newDefaultRow("nginx limit_req", startNginx(false)),
			newDefaultRow("Empty fasthttp handler", startEmptyHTTP(keyOnlyBody)),
			newDefaultRow("Weir /check, 1 rule", startWeir(buildRules(1), viaCheck(1))),
			newDefaultRow("Weir /check, 4 rules", startWeir(buildRules(4), viaCheck(4))),
			newDefaultRow("Weir /check/batch of 100", startWeir(buildRules(1), viaBatch(1))),
		}},
		{"grpc-1", "Over gRPC, one limit", 3, throughputColumns, []row{
			newDefaultRow("Gubernator", startGubernatorGRPC(1)),
			newDefaultRow("Weir's Envoy service", startWeir(buildRules(1), viaRLS(1))),
			newDefaultRow("Empty grpc-go handler", startEmptyGRPC),
		}},
		{"grpc-4", "Over gRPC, four limits", 3, throughputColumns, []row{
			newDefaultRow("Gubernator", startGubernatorGRPC(4)),
			newDefaultRow("Weir's Envoy service", startWeir(buildRules(4), viaRLS(4))),
		}},
		{"strict", "Exact counting over HTTP", 3, throughputColumns, []row{
			newDefaultRow("Gubernator", startGubernatorHTTP),
			newDefaultRow("One Redis script a request", startRedisScript),
			newDefaultRow("Weir strict", startWeir(buildRules(1, withConsistency(rule.Strict)), viaCheck(1))),
		}},
		{"rules", "/check by the rules loaded, 4 of which apply", 3, throughputColumns, []row{
			newDefaultRow("10 rules", startWeir(padRules(buildRules(4), 10), viaCheck(4))),
			newDefaultRow("10,000 rules", startWeir(padRules(buildRules(4), 10_000), viaCheck(4))),
		}},
		{"latency", "Latency at 2,500 checks a second, open loop", 3, latencyColumns, []row{
			newOpenLoopRow("Empty fasthttp handler", startEmptyHTTP(fullCheckBody), permuteKeys(defaultKeyCount), 2500),
			newOpenLoopRow("Weir /check, 4 rules", startWeir(buildRules(4), viaCheck(4)), permuteKeys(defaultKeyCount), 2500),
		}},
		{"redis-latency", "/check by the round trip to Redis", 1, throughputColumns, buildRedisLatencyRows()},
		{"library-hot", "In process, one key", 3, libraryColumns, newLibraryRows(hotKey, allLibraries...)},
		{"library-million", "In process, a million keys", 3, libraryColumns, newLibraryRows(million, allLibraries...)},
		{"library-cores", "In process, a million keys, by cores", 3, libraryColumns, []row{newLibraryRow("One core", million), newLibraryRow("Two cores", twoCores)}},
		{"worker-memory", "Memory in a worker, filled by batches of 100", 1, workerMemoryColumns, []row{
			{fmt.Sprint("Many keys: ", s.largeKeyCount), measureWorkerMemory},
		}},
		{"redis-memory", "Memory in Redis", 1, redisMemoryColumns, []row{newRedisMemoryRow(rule.TokenBucket), newRedisMemoryRow(rule.SlidingWindow)}},
	}
}

// buildRedisLatencyRows runs workloads that wait for Redis rarely, often and always, at each round trip.
func buildRedisLatencyRows() (rows []row) {
	for _, workload := range []struct {
		name     string
		rules    []rule.Rule
		keyCount int
	}{
		{"100,000 keys", buildRules(1), defaultKeyCount},
		{"1,000 keys near a limit of 50 a second", buildRules(1, withLimit(50, "1s")), 1000},
		{"Strict", buildRules(1, withConsistency(rule.Strict)), defaultKeyCount},
	} {
		for _, roundTrip := range []time.Duration{0, 2 * time.Millisecond, 8 * time.Millisecond, 20 * time.Millisecond} {
			start := startWeirWithLatency(workload.rules, viaCheck(1), roundTrip)
			rows = append(rows, newClosedLoopRow(fmt.Sprintf("%s, %d ms", workload.name, roundTrip.Milliseconds()), start, permuteKeys(workload.keyCount)))
		}
	}
	return rows
}

// buildExtendedTables returns the tables of -all: every entry point under less favorable workloads.
func buildExtendedTables(s settings) []table {
	newTable := func(id, title string, columns []column, rows []row) table {
		return table{id: id, title: title, rounds: 1, columns: columns, rows: rows}
	}
	largeKeySet := libraryBenchmark{Keys: s.largeKeyCount, Limit: perMinuteLimit, Window: 365 * 24 * time.Hour, Cores: 1}
	return []table{
		newTable("check", "/check by its load", throughputColumns, append(buildWorkloadRows(s, viaCheck),
			newDefaultRow("Keys of 600 bytes", startWeir(buildRules(1), viaCheckWithBody(longKeyBody))))),
		newTable("batch", "/check/batch of 100 by its load", throughputColumns, buildWorkloadRows(s, viaBatch)),
		newTable("forward-auth", "/forward-auth by its load", throughputColumns, buildWorkloadRows(s, viaForwardAuth)),
		newTable("rls", "The Envoy service by its load", throughputColumns, buildWorkloadRows(s, viaRLS)),
		newTable("proxy", "The reverse proxy by its load", throughputColumns,
			append([]row{
				newDefaultRow("Traefik rateLimit", startTraefik),
				newDefaultRow("nginx limit_req", startNginx(true)),
				newDefaultRow("Bare httputil proxy", startBareProxy),
			}, buildWorkloadRows(s, viaProxy)...)),
		newTable("check-kinds", "/check by algorithm and consistency", throughputColumns, buildAlgorithmRows(viaCheck)),
		newTable("batch-kinds", "/check/batch of 100 by algorithm and consistency", throughputColumns, buildAlgorithmRows(viaBatch)),
		newTable("library-refused", "In process, one key over its limit", libraryColumns, newLibraryRows(newPerMinuteBenchmark(1), allLibraries...)),
		newTable("library-usual", "In process, 100,000 keys", libraryColumns,
			newLibraryRows(newPerMinuteBenchmark(defaultKeyCount), append(allLibraries, "Weir, 4 rules")...)),
		newTable("library-many", fmt.Sprint("In process, many keys: ", s.largeKeyCount), append([]column{heapColumn, maxLatencyColumn}, libraryColumns...),
			newLibraryRows(largeKeySet, "throttled", "Weir")),
		newTable("middleware", "As middleware, 100,000 keys", libraryColumns, newLibraryRows(newPerMinuteBenchmark(defaultKeyCount), middlewares...)),
		newTable("middleware-hot", "As middleware, one key", libraryColumns, newLibraryRows(hotKey, middlewares...)),
		newTable("middleware-refused", "As middleware, one key over its limit", libraryColumns, newLibraryRows(newPerMinuteBenchmark(1), middlewares...)),
	}
}

// buildWorkloadRows runs one entry point with each key distribution and rule set.
func buildWorkloadRows(s settings, entry func(rules int) entryPoint) []row {
	return []row{
		newDefaultRow("1 rule, 100,000 keys", startWeir(buildRules(1), entry(1))),
		newDefaultRow("4 rules", startWeir(buildRules(4), entry(4))),
		newDefaultRow("4 rules of 10,000", startWeir(padRules(buildRules(4), 10_000), entry(4))),
		newClosedLoopRow("One key, admitted", startWeir(buildRules(1, withLimit(unreachableLimit, "1m")), entry(1)), permuteKeys(1)),
		newClosedLoopRow("One key, refused", startWeir(buildRules(1, withLimit(100, "1m")), entry(1)), permuteKeys(1)),
		newClosedLoopRow("1,000 keys near a limit of 50 a second", startWeir(buildRules(1, withLimit(50, "1s")), entry(1)), permuteKeys(1000)),
		newDefaultRow("100,000 keys near a limit of 5 a minute", startWeir(buildRules(1, withLimit(5, "1m")), entry(1))),
		newClosedLoopRow("A million keys, skewed", startWeir(buildRules(1), entry(1)), sampleZipfKeys(1_000_000)),
		newClosedLoopRow(fmt.Sprint("Many keys: ", s.largeKeyCount), startFilledWorker(entry(1)), permuteKeys(s.largeKeyCount)),
	}
}

// buildAlgorithmRows runs one entry point with each algorithm and consistency.
func buildAlgorithmRows(entry func(rules int) entryPoint) (rows []row) {
	for _, algorithm := range rule.Algorithms {
		rows = append(rows, newDefaultRow(string(algorithm), startWeir(buildRules(1, withAlgorithm(algorithm)), entry(1))))
	}
	for _, c := range []rule.Consistency{rule.Strict, rule.Eventual, rule.Local} {
		rows = append(rows, newDefaultRow("token_bucket, "+string(c), startWeir(buildRules(1, withConsistency(c)), entry(1))))
	}
	shedding := rule.Rule{ID: "capacity", Scope: rule.ScopeGlobal, Purpose: rule.Capacity, Limit: 10_000_000, Window: "1s", Share: &rule.Share{By: "tenant"}}
	return append(rows,
		newDefaultRow("4 rules, strict", startWeir(buildRules(4, withConsistency(rule.Strict)), entry(4))),
		newDefaultRow("With a rule that sheds and shares", startWeir(append(buildRules(1), shedding), entry(4))))
}
