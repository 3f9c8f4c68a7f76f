// Command documented_api uses every import path and Go name that the manual of the first release shows.
// It is type-checked, never run.
package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"github.com/weir-limiter/weir/limiter"
	_ "github.com/weir-limiter/weir/limiter/affinity"
	"github.com/weir-limiter/weir/limiter/client"
	"github.com/weir-limiter/weir/limiter/grpclimit"
	"github.com/weir-limiter/weir/limiter/guard"
	"github.com/weir-limiter/weir/limiter/httplimit"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiter/pace"
	"github.com/weir-limiter/weir/limiter/redisstore"
	_ "github.com/weir-limiter/weir/limiter/wire"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/push/pushmetrics"
	"github.com/weir-limiter/weir/rule"
	"github.com/weir-limiter/weir/rule/rulefile"
)

func main() {
	ctx := context.Background()
	agent, _ := push.NewAgent(push.Config{Server: "http://127.0.0.1:8080", Token: "token", DataDir: "data"})
	store, _ := redisstore.Open("redis://127.0.0.1:6379")
	l := limiter.New(limiter.Config{Store: store, Observer: agent, Secret: rule.SecretFrom("phrase")})
	agent.Start(l)
	prometheus.MustRegister(pushmetrics.NewCollector(agent))

	rules, _ := rulefile.ReadFiles("rules.yaml")
	_ = l.SetRules(append(rules, rule.Rule{ID: "per-ip", Scope: rule.ScopeIP, Limit: 100, Window: "1m"})...)

	request := limiter.Request{Tenant: "acme", Tier: "free", Endpoint: "/jobs", Cost: 5, Attributes: []limiter.Attribute{{Name: "a", Value: "b"}}}
	decision, err := l.Check(ctx, request)
	var _ bool = decision.Allowed && decision.Degraded
	var _ time.Duration = decision.RetryAfter
	_, _ = l.Settle, l.Explain

	options := httplimit.Options{Describe: func(*http.Request, *limiter.Request) {}, Refuse: nil}
	_, _, _ = options.Identity, options.Headers, identity.Config{}
	var _ func(http.Handler) http.Handler = httplimit.Middleware(l, options)
	guard.SetCost(ctx, int64(700))
	grpc.NewServer(
		grpc.ChainUnaryInterceptor(grpclimit.Unary(l, grpclimit.Options{})),
		grpc.ChainStreamInterceptor(grpclimit.Stream(l, grpclimit.Options{})),
	)

	workers, _ := client.New(client.Config{
		Workers: []string{"http://127.0.0.1:8081"}, Token: "token", Timeout: time.Second, OnFailure: "local", Fallback: l, Reach: 1,
	})
	httplimit.Middleware(workers, httplimit.Options{})
	grpclimit.Unary(workers, grpclimit.Options{})

	_ = &http.Client{Transport: &pace.Transport{Attempts: 5, MaxWait: time.Minute, Partition: nil}}
	_, _ = errors.AsType[*pace.WaitError](err)

	_, _, _ = agent.Close(ctx), l.Close(ctx), store.Close()
}
