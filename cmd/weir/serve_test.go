package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/server/servertest"
)

// cluster is two servers on one Postgres, behind a balancer that prefers the first, and two workers.
type cluster struct {
	postgres    *testenv.PostgresServer
	firstServer *testenv.Process
	servers     []servertest.Client
	workers     []servertest.Client
}

func startCluster(t *testing.T) *cluster {
	weirPath, limiterdPath := testenv.BuildBinaries(t)
	c := &cluster{postgres: testenv.StartPostgres(t)}
	startNode := func(path string, args ...string) (*testenv.Process, servertest.Client) {
		address := testenv.ReserveAddr(t)
		p := testenv.StartEnv(t, configuredTokens, path, append(args, "--listen", address)...)
		client := servertest.Client{T: t, URL: "http://" + address, Token: servertest.AdminToken}
		testenv.WaitUntil(t, address+" is ready", func() bool {
			response, _ := client.Do("GET /readyz", "")
			return response.Status == http.StatusOK
		})
		return p, client
	}
	first, a := startNode(weirPath, "serve", "--database", c.postgres.URL)
	_, b := startNode(weirPath, "serve", "--database", c.postgres.URL)
	c.firstServer = first
	c.servers = []servertest.Client{a, b}
	b.Expect(201, "PUT /rules/metered", `{"scope":"tenant","limit":1000000000,"window":"1h"}`)
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(a.URL)
		if first.Exited() {
			target, _ = url.Parse(b.URL)
		}
		r.SetURL(target)
	}})
	t.Cleanup(balancer.Close)
	for _, server := range []string{balancer.URL, b.URL} {
		_, worker := startNode(limiterdPath, "--standalone", "--server", server, "--data", t.TempDir())
		testenv.WaitUntil(t, "the worker has the rule", func() bool {
			response, _ := worker.Do("POST /check", `{"tenant":"acme","cost":0}`)
			return len(response.Header.Get("RateLimit-Limit")) > 0
		})
		c.workers = append(c.workers, worker)
	}
	return c
}

// load writes rules and sends checks at a low rate, and records the acknowledged writes.
type load struct {
	admitted, writes atomic.Int64
	acknowledged     sync.Map
	running          sync.WaitGroup
}

func (l *load) repeat(ctx context.Context, interval time.Duration, step func(n int)) {
	l.running.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			step(n)
			time.Sleep(interval)
		}
	})
}

func (l *load) start(ctx context.Context, t *testing.T, c *cluster) {
	for i := range 4 {
		l.repeat(ctx, 20*time.Millisecond, func(n int) {
			id := fmt.Sprintf("w%d-%d", i, n)
			response, _ := c.servers[i%2].Do("PUT /rules/"+id, `{"scope":"ip","limit":1,"window":"1s"}`)
			if response.Status == http.StatusCreated {
				l.acknowledged.Store(id, true)
				l.writes.Add(1)
			}
		})
		l.repeat(ctx, 2*time.Millisecond, func(int) {
			if response, err := c.workers[i%2].Do("POST /check", `{"tenant":"acme","cost":3}`); response.Status != http.StatusOK {
				t.Errorf("check: status %d, expected 200; body %s, error %v", response.Status, response.Body, err)
			}
			l.admitted.Add(1)
		})
	}
}

func waitForIncrease(t *testing.T, description string, counter *atomic.Int64, increase int64) {
	t.Helper()
	target := counter.Load() + increase
	testenv.WaitUntil(t, description, func() bool { return counter.Load() >= target })
}

func TestServe_ServerKillAndPostgresRestartLoseNothing(t *testing.T) {
	c := startCluster(t)
	l := &load{}
	ctx, stopLoad := context.WithTimeout(t.Context(), 3*time.Minute)
	defer l.running.Wait()
	defer stopLoad()
	l.start(ctx, t, c)
	waitForIncrease(t, "checks", &l.admitted, 2000)
	c.firstServer.Kill()
	waitForIncrease(t, "writes after the kill", &l.writes, 50)
	c.postgres.Stop()
	waitForIncrease(t, "checks without Postgres", &l.admitted, 2000)
	c.postgres.Start()
	waitForIncrease(t, "writes after the restart", &l.writes, 50)
	stopLoad()
	l.running.Wait()

	survivor := c.servers[1]
	set := servertest.Decode[model.RuleSet](survivor.Expect(200, "GET /rules", ""))
	for _, r := range set.Rules {
		l.acknowledged.Delete(r.ID)
	}
	for id := range l.acknowledged.Range {
		t.Errorf("rule %s is missing, expected every acknowledged write to be stored", id)
	}
	testenv.WaitUntil(t, "both workers are on the last revision", func() bool {
		rollout := servertest.Decode[model.Rollout](survivor.Expect(200, fmt.Sprintf("GET /revisions/%d/rollout", set.Revision), ""))
		return rollout.Live == 2 && rollout.Workers == 2
	})
	var cost, allowed int64
	defer func() {
		t.Logf("%d writes and %d checks; usage %d, allowed %d", l.writes.Load(), l.admitted.Load(), cost, allowed)
	}()
	testenv.WaitUntil(t, "usage and stats equal what the client counted", func() bool {
		cost = 0
		allowed = servertest.Decode[model.Stats](survivor.Expect(200, "GET /stats?last=1h", "")).Allowed
		for _, row := range servertest.Decode[model.UsagePage](survivor.Expect(200, "GET /usage?rule=metered", "")).Usage {
			cost += row.Cost
		}
		return cost == 3*l.admitted.Load() && allowed == l.admitted.Load()
	})
}
