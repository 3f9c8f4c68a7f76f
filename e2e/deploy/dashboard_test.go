package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weir-limiter/weir/internal/testcluster"
	"github.com/weir-limiter/weir/internal/testenv"
)

type dashboard struct {
	Templating struct {
		List []struct{ Name, Query string }
	}
	Panels []struct {
		Title   string
		Targets []struct{ Expr, LegendFormat string }
	}
}

type sample struct {
	Metric map[string]string
	Value  [2]any
}

func queryPrometheus(address, query string) ([]sample, error) {
	response, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var reply struct {
		Error string
		Data  struct{ Result []sample }
	}
	if err := json.NewDecoder(response.Body).Decode(&reply); err != nil || reply.Error != "" {
		return nil, fmt.Errorf("%s: %s", response.Status, reply.Error)
	}
	return reply.Data.Result, nil
}

func TestDashboard_EveryQueryHasData(t *testing.T) {
	testenv.SkipIfShort(t)
	testenv.RequireProgram(t, "prometheus")
	text, err := os.ReadFile("../../deploy/grafana/weir.json")
	testenv.RequireNoError(t, err)
	var board dashboard
	testenv.RequireNoError(t, json.Unmarshal(text, &board))
	if len(board.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}

	cluster := testcluster.New(t)
	server := cluster.AddServer(filepath.Join(t.TempDir(), "weir.db"))
	worker := cluster.AddWorker(server.Addr, testenv.StartRedis(t).URL, "--rule-metrics", "10")
	cluster.SetRules(" [{id: blocked, scope: tenant, match: {tenant: blocked}, limit: 0, window: 1m}]")
	address := testenv.ReserveAddr(t)
	config := writeFile(t, "prometheus.yml", fmt.Sprintf(`{global: {scrape_interval: 2s}, scrape_configs: [
		{job_name: weir-server, static_configs: [{targets: [%q]}]},
		{job_name: weir-worker, static_configs: [{targets: [%q]}]}]}`, server.Addr, worker.Addr))
	testenv.Start(t, "prometheus", "--config.file", config, "--storage.tsdb.path", t.TempDir(), "--web.listen-address", address)

	// waitForSamples sends traffic until query has a result, since a rate needs growth between two scrapes.
	waitForSamples := func(t *testing.T, query string) (samples []sample) {
		testenv.WaitUntil(t, "Prometheus has data for "+query, func() bool {
			_, err := worker.Call(http.MethodPost, "/check", map[string]string{"tenant": "blocked"})
			testenv.RequireNoError(t, err)
			samples, _ = queryPrometheus(address, query) // it fails while Prometheus starts
			return len(samples) > 0 && samples[0].Value[1] != "NaN"
		})
		return samples
	}
	jobSelector := strings.TrimSuffix(strings.TrimPrefix(board.Templating.List[1].Query, "label_values("), ", job)")
	waitForSamples(t, "count(count by (job) ("+jobSelector+")) == 2")

	variables := strings.NewReplacer("$job", "(weir-server|weir-worker)", "$__rate_interval", "1m")
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			query := variables.Replace(target.Expr)
			if _, err := queryPrometheus(address, query); err != nil {
				t.Fatalf("%s: %s: %v", panel.Title, query, err)
			}
			labels := waitForSamples(t, query)[0].Metric
			for _, match := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if labels[match[1]] == "" {
					t.Errorf("%s: labels = %v, expected the legend's %s", panel.Title, labels, match[1])
				}
			}
		}
	}
}
