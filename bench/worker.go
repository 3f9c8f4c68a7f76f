package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/faultproxy"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/rule"
)

const adminToken, workerToken = "admin-token-of-the-benchmark", "worker-token-of-the-benchmark"

// worker is a running limiterd: its rules, its addresses and those of its dependencies.
type worker struct {
	rules                                                               []rule.Rule
	checkAddress, rlsAddress, proxyAddress, redisAddress, serverAddress string
}

// startWeir runs a worker in its production configuration: with Redis, and a control plane that receives its reports.
func startWeir(set []rule.Rule, entry entryPoint) starter {
	return startWeirWithLatency(set, entry, 0)
}

// startWeirWithLatency is startWeir with roundTrip added between the worker and Redis. The proxy that adds it runs
// on the load generator's core.
func startWeirWithLatency(set []rule.Rule, entry entryPoint, roundTrip time.Duration) starter {
	return func(h *harness) (_ target, err error) {
		w := &worker{rules: set}
		if err := w.startControlPlane(h); err != nil {
			return target{}, err
		}
		if w.redisAddress, err = h.startRedis(); err != nil {
			return target{}, err
		}
		if roundTrip > 0 {
			proxy, err := faultproxy.Start(h.roundCtx, w.redisAddress)
			if err != nil {
				return target{}, err
			}
			proxy.AddLatency(roundTrip / 2)
			w.redisAddress = proxy.Addr
		}
		upstream, err := h.startUpstream()
		if err != nil {
			return target{}, err
		}
		w.checkAddress, w.rlsAddress, w.proxyAddress = findFreeAddress(), findFreeAddress(), findFreeAddress()
		flags := []string{
			"--server", "http://" + w.serverAddress, "--token", workerToken, "--data", "worker", "--redis", "redis://" + w.redisAddress, "--profiling",
			"--listen", w.checkAddress, "--rls-listen", w.rlsAddress, "--proxy-listen", w.proxyAddress, "--upstream", "http://" + upstream,
			"--max-keys", strconv.Itoa(max(limiter.DefaultMaxKeys, h.largeKeyCount*5/4)),
		}
		if len(set) > 1 {
			flags = append(flags, identityFlags...)
		}
		p, err := h.startProcess(h.serverCore, nil, filepath.Join(h.binDir, "limiterd"), flags...)
		if err != nil {
			return target{}, err
		}
		t := entry(w)
		t.enforcesLimits = true
		t.worker = w
		return t, h.waitUntilReady(p, newHTTPProbe("http://"+w.checkAddress+"/readyz"))
	}
}

func (w *worker) startControlPlane(h *harness) error {
	w.serverAddress = findFreeAddress()
	err := h.startServer(h.loadCore, w.serverAddress, []string{"WEIR_ADMIN_TOKEN=" + adminToken, "WEIR_WORKER_TOKEN=" + workerToken}, filepath.Join(h.binDir, "weir"),
		"up", "--data", "control", "--listen", w.serverAddress, "--check-listen", "127.0.0.1:0", "--rls-listen", "127.0.0.1:0")
	if err != nil {
		return err
	}
	return w.saveRules(w.rules)
}

func (w *worker) saveRules(set []rule.Rule) error {
	_, err := fetch(http.MethodPut, "http://"+w.serverAddress+"/rules", must(json.Marshal(map[string][]rule.Rule{"rules": set})))
	return err
}

// lowerLimit replaces unreachableLimit by perMinuteLimit, so that a flood is refused.
func (w *worker) lowerLimit() error {
	if w.rules[0].Limit <= perMinuteLimit {
		return nil
	}
	set := slices.Clone(w.rules)
	set[0].Limit = perMinuteLimit
	return w.saveRules(set)
}

func (w *worker) saveProfile(path string, d time.Duration) error {
	profile, err := fetch(http.MethodGet, fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%d", w.checkAddress, max(d/time.Second, 1)), nil)
	if err != nil {
		return err
	}
	return os.WriteFile(path, profile, 0o644)
}

// readMetricsAfterGC runs the worker's garbage collector and returns its metrics.
func (w *worker) readMetricsAfterGC() (map[string]float64, error) {
	if _, err := fetch(http.MethodGet, "http://"+w.checkAddress+"/debug/pprof/heap?gc=1", nil); err != nil {
		return nil, err
	}
	return w.readMetrics()
}

func (w *worker) readMetrics() (map[string]float64, error) {
	page, err := fetch(http.MethodGet, "http://"+w.checkAddress+"/metrics", nil)
	values := map[string]float64{}
	for line := range strings.SplitSeq(string(page), "\n") {
		name, value, _ := strings.Cut(line, " ")
		values[name], _ = strconv.ParseFloat(value, 64)
	}
	return values, err
}

func newHTTPProbe(url string) func() error {
	return func() error {
		_, err := fetch(http.MethodGet, url, nil)
		return err
	}
}

func fetch(method, url string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + adminToken}, "Content-Type": {"application/json"}}
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s %.300s", url, response.Status, text)
	}
	return text, err
}
