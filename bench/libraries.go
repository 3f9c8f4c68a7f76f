package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/go-chi/httprate"
	"github.com/sethvargo/go-limiter/memorystore"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"golang.org/x/time/rate"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/rule"
)

// allowFunc decides one check. The library may retain key.
type allowFunc func(key string) bool

// libraries has a constructor for each in-process limiter.
var libraries = map[string]func(limit int, window time.Duration) allowFunc{
	"Weir": func(limit int, window time.Duration) allowFunc {
		l := newEngine(1, limit, window)
		return func(key string) bool {
			decision, _ := l.Check(context.Background(), limiter.Request{Key: key})
			return decision.Allowed
		}
	},
	"Weir, 4 rules": func(limit int, window time.Duration) allowFunc {
		l := newEngine(4, limit, window)
		return func(key string) bool {
			request := limiter.Request{Key: key, User: key, Tenant: key, Attributes: []limiter.Attribute{{Name: "session", Value: key}}}
			return must(l.Check(context.Background(), request)).Allowed
		}
	},
	"x/time/rate in a sharded map": newShardedRate,
	"sethvargo/go-limiter": func(limit int, window time.Duration) allowFunc {
		store := must(memorystore.New(&memorystore.Config{Tokens: uint64(limit), Interval: window}))
		return func(key string) bool {
			_, _, _, ok, _ := store.Take(context.Background(), key)
			return ok
		}
	},
	"throttled": func(limit int, window time.Duration) allowFunc {
		l := must(throttled.NewGCRARateLimiterCtx(must(memstore.NewCtx(0)), throttled.RateQuota{MaxRate: throttled.PerDuration(limit, window), MaxBurst: limit - 1}))
		return func(key string) bool {
			limited, _, _ := l.RateLimitCtx(context.Background(), key, 1)
			return !limited
		}
	},
	"Weir's middleware": func(limit int, window time.Duration) allowFunc {
		return wrapMiddleware(httplimit.Middleware(newEngine(1, limit, window), httplimit.Options{}))
	},
	"go-chi/httprate": func(limit int, window time.Duration) allowFunc {
		return wrapMiddleware(httprate.LimitBy(limit, window, func(r *http.Request) (string, error) { return r.Header.Get("X-Api-Key"), nil }))
	},
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newEngine(count, limit int, window time.Duration) *limiter.Limiter {
	l := limiter.New(limiter.Config{MaxKeys: 200_000_000})
	return must(l, l.SetRules(buildRules(count, func(r *rule.Rule) { r.Limit, r.Window = int64(limit), rule.FormatWindow(window) })...))
}

func newShardedRate(limit int, window time.Duration) allowFunc {
	var shards [256]struct {
		sync.Mutex
		limiters map[string]*rate.Limiter
	}
	for i := range shards {
		shards[i].limiters = map[string]*rate.Limiter{}
	}
	seed := maphash.MakeSeed()
	return func(key string) bool {
		shard := &shards[uint8(maphash.String(seed, key))]
		shard.Lock()
		l := shard.limiters[key]
		if l == nil {
			l = rate.NewLimiter(rate.Limit(float64(limit)/window.Seconds()), limit)
			shard.limiters[key] = l
		}
		shard.Unlock()
		return l.Allow()
	}
}

// wrapMiddleware returns a function that is not safe for concurrent use.
func wrapMiddleware(limit func(http.Handler) http.Handler) allowFunc {
	var reached bool
	handler := limit(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached = true }))
	request := httptest.NewRequest(http.MethodGet, "/v1/search", nil)
	reply := &httptest.ResponseRecorder{}
	key := []string{""}
	request.Header["X-Api-Key"] = key
	return func(next string) bool {
		reached = false
		key[0] = next
		clear(reply.Header()) // A server gives each request an empty header.
		handler.ServeHTTP(reply, request)
		return reached
	}
}

// libraryBenchmark is one measurement of a library, which runs in a child process.
type libraryBenchmark struct {
	Library     string
	Keys, Limit int
	Window      time.Duration
	Cores       int
	// Profile is the path of the CPU profile to write, or empty.
	Profile string
}

func newLibraryRow(name string, t libraryBenchmark) row {
	return row{name, func(h *harness) (r result, err error) {
		if strings.HasPrefix(t.Library, "Weir") {
			t.Profile = h.profilePath
		}
		cores := strings.Join([]string{h.serverCore, h.loadCore}[:t.Cores], ",")
		p, err := h.startProcess(cores, nil, h.executable, "-duration", (h.duration / 2).String(), "-child", "library", string(must(json.Marshal(t))))
		if err != nil {
			return r, err
		}
		<-p.exited
		return r, json.Unmarshal(p.output.Bytes(), &r)
	}}
}

func measureLibrary(args []string, s settings) error {
	var t libraryBenchmark
	if err := json.Unmarshal([]byte(args[0]), &t); err != nil {
		return err
	}
	key := buildKeyList(t.Keys)
	before := readMemStats()
	check := libraries[t.Library](t.Limit, t.Window)
	var r result
	for i := range t.Keys {
		start := time.Now()
		check(key(i))
		r.Max = max(r.Max, toMicroseconds(time.Since(start)))
	}
	filled := readMemStats()
	r.HeapBytes = (float64(filled.HeapAlloc) - float64(before.HeapAlloc)) / float64(t.Keys)

	var profile bytes.Buffer
	if t.Profile != "" {
		if err := pprof.StartCPUProfile(&profile); err != nil {
			return err
		}
	}
	start := time.Now()
	checks, refused := runChecks(check, key, t, s.duration)
	r.PerSecond = checks / time.Since(start).Seconds()
	r.Refused = 100 * refused / checks
	if t.Profile != "" {
		pprof.StopCPUProfile()
		if err := os.WriteFile(t.Profile, profile.Bytes(), 0o644); err != nil {
			return err
		}
	}
	r.Allocations = float64(readMemStats().Mallocs-filled.Mallocs) / checks
	if t.Limit <= perMinuteLimit { // A flood cannot reach unreachableLimit.
		for key := strconv.Itoa(floodKey); check(key); r.FloodAdmitted++ {
			if r.FloodAdmitted > 3*float64(t.Limit) {
				return fmt.Errorf("a flood was not refused after %.0f checks on a limit of %d", r.FloodAdmitted, t.Limit)
			}
		}
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}

// buildKeyList stores n keys in one block, so that reading a key is equally cheap for every library.
func buildKeyList(n int) func(int) string {
	const size = len("k_" + keyPlaceholder)
	block := []byte(strings.Repeat("k_"+keyPlaceholder, n))
	for i := range n {
		putDigits(block[i*size+2:(i+1)*size], int(uint64(i)*2_147_483_647%uint64(n)))
	}
	return func(i int) string { return unsafe.String(&block[i*size], size) }
}

// runChecks checks keys on each of the benchmark's cores, in a different order than they were inserted.
func runChecks(check allowFunc, key func(int) string, t libraryBenchmark, d time.Duration) (checks, refused float64) {
	const chunkSize = 1000
	var total, refusals atomic.Int64
	var running sync.WaitGroup
	isDone := stopAfter(d)
	stride := 1_000_003 % t.Keys // A prime stride visits every key.
	for core := range t.Cores {
		running.Go(func() {
			for i := core * t.Keys / t.Cores; !isDone(0); total.Add(chunkSize) {
				var denied int64
				for range chunkSize {
					i += stride
					if i >= t.Keys {
						i -= t.Keys
					}
					if !check(key(i)) {
						denied++
					}
				}
				refusals.Add(denied)
			}
		})
	}
	running.Wait()
	return float64(total.Load()), float64(refusals.Load())
}

func readMemStats() (stats runtime.MemStats) {
	debug.FreeOSMemory()
	runtime.ReadMemStats(&stats)
	return stats
}

// newLibraryRows returns a row for each of the named libraries.
func newLibraryRows(t libraryBenchmark, names ...string) (rows []row) {
	for _, t.Library = range names {
		if libraries[t.Library] == nil {
			panic(fmt.Sprint("unknown library: ", t.Library))
		}
		rows = append(rows, newLibraryRow(t.Library, t))
	}
	return rows
}
