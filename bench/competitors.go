package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"

	envoy "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/go-redis/redis_rate/v10"
	gubernator "github.com/gubernator-io/gubernator/v2"
	"github.com/redis/go-redis/v9"
	"github.com/valyala/fasthttp"
	"google.golang.org/grpc"

	"github.com/weir-limiter/weir/internal/bufferpool"
)

// goServerEnv gives the other Go servers a garbage collection setting like the one that a worker chooses for itself.
var goServerEnv = []string{"GOGC=400"}

// startChild runs this program as a server, and returns its address.
func (h *harness) startChild(cores string, env []string, role string, args ...string) (address string, err error) {
	address = findFreeAddress()
	return address, h.startServer(cores, address, env, h.executable, append([]string{"-child", role, address}, args...)...)
}

// startUpstream starts the service behind a proxy, on the load generator's core.
func (h *harness) startUpstream() (string, error) { return h.startChild(h.loadCore, nil, "empty-http") }

func (h *harness) startRedis() (address string, err error) {
	address = findFreeAddress()
	host, port, _ := net.SplitHostPort(address)
	return address, h.startServer(h.serverCore, address, nil, "redis-server", "--bind", host, "--port", port, "--save", "", "--loglevel", "warning")
}

func startEmptyHTTP(body string) starter {
	return func(h *harness) (target, error) {
		address, err := h.startChild(h.serverCore, nil, "empty-http")
		return newHTTPTarget(address, formatPost("/check", body)), err
	}
}

func startEmptyGRPC(h *harness) (target, error) {
	address, err := h.startChild(h.serverCore, goServerEnv, "empty-grpc")
	return target{dial: newEnvoyClient(address, 1).dial}, err
}

func startRedisScript(h *harness) (target, error) {
	store, err := h.startRedis()
	if err != nil {
		return target{}, err
	}
	address, err := h.startChild(h.serverCore, goServerEnv, "redis-script", store)
	t := newHTTPTarget(address, clientRequest)
	t.enforcesLimits = true
	return t, err
}

// startGubernator returns once the peer list is set. The daemon listens earlier, but fails every check until then,
// and so does its health check.
func (h *harness) startGubernator() (grpcAddress, httpAddress string, err error) {
	grpcAddress, httpAddress = findFreeAddress(), findFreeAddress()
	p, err := h.startProcess(h.serverCore, goServerEnv, h.executable, "-child", "gubernator", grpcAddress, httpAddress)
	if err != nil {
		return "", "", err
	}
	return grpcAddress, httpAddress, h.waitUntilReady(p, newHTTPProbe("http://"+httpAddress+"/v1/HealthCheck"))
}

func startGubernatorGRPC(limitCount int) starter {
	return func(h *harness) (target, error) {
		address, _, err := h.startGubernator()
		return target{dial: newGubernatorClient(address, limitCount).dial, enforcesLimits: true}, err
	}
}

func startGubernatorHTTP(h *harness) (target, error) {
	_, address, err := h.startGubernator()
	body := fmt.Sprintf(`{"requests":[{"name":"key","unique_key":"k_%s","hits":1,"limit":%d,"duration":60000}]}`, keyPlaceholder, perMinuteLimit)
	client := httpClient{address, formatPost("/v1/GetRateLimits", body), 1, "OVER_LIMIT"}
	return target{dial: client.dial, enforcesLimits: true}, err
}

// startNginx answers with empty_gif or proxy_pass, because a location with `return` skips limit_req.
func startNginx(proxying bool) starter {
	return func(h *harness) (_ target, err error) {
		address := findFreeAddress()
		upstream := "127.0.0.1:1" // Unused without proxying.
		content := "empty_gif;"
		if proxying {
			content = `proxy_pass http://app; proxy_http_version 1.1; proxy_set_header Connection "";`
			if upstream, err = h.startUpstream(); err != nil {
				return target{}, err
			}
		}
		config := fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
http {
  access_log off; keepalive_requests 1000000000;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
  upstream app { server %s; keepalive 128; keepalive_requests 1000000000; }
  limit_req_zone $http_x_api_key zone=keys:64m rate=%dr/m; limit_req_status 429;
  server { listen %s; location / { limit_req zone=keys burst=%[2]d nodelay; %[4]s } }
}`, upstream, perMinuteLimit, address, content)
		path := filepath.Join(h.roundDir, "nginx.conf")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			return target{}, err
		}
		t := newHTTPTarget(address, clientRequest)
		t.enforcesLimits = true
		return t, h.startServer(h.serverCore, address, []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin"}, "nginx", "-p", h.roundDir, "-e", "stderr", "-c", path)
	}
}

// startTraefik proxies with the middleware rateLimit, on Traefik's default transport.
func startTraefik(h *harness) (target, error) {
	upstream, err := h.startUpstream()
	if err != nil {
		return target{}, err
	}
	config := fmt.Sprintf(`http:
  routers:
    app: {rule: "PathPrefix(\"/\")", service: app, middlewares: [limit]}
  middlewares:
    limit:
      rateLimit: {average: %d, burst: %[1]d, period: 1m, sourceCriterion: {requestHeaderName: X-API-Key}}
  services:
    app:
      loadBalancer: {servers: [{url: "http://%s"}]}
`, perMinuteLimit, upstream)
	path := filepath.Join(h.roundDir, "routes.yaml")
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return target{}, err
	}
	address := findFreeAddress()
	p, err := h.startProcess(h.serverCore, goServerEnv, "traefik", "--entrypoints.web.address="+address, "--providers.file.filename="+path,
		"--global.checknewversion=false", "--global.sendanonymoususage=false")
	if err != nil {
		return target{}, err
	}
	t := newHTTPTarget(address, clientRequest)
	t.enforcesLimits = true
	return t, h.waitUntilReady(p, newHTTPProbe("http://"+address+"/")) // It answers 404 until it has loaded the file.
}

func startBareProxy(h *harness) (target, error) {
	upstream, err := h.startUpstream()
	if err != nil {
		return target{}, err
	}
	address, err := h.startChild(h.serverCore, goServerEnv, "bare-proxy", upstream)
	return newHTTPTarget(address, clientRequest), err
}

// serveBareProxy is the standard library's reverse proxy with no limiter, and an idle connection for each client.
func serveBareProxy(address, upstream string) error {
	upstreamURL := &url.URL{Scheme: "http", Host: upstream}
	return http.ListenAndServe(address, &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(upstreamURL)
			r.SetXForwarded()
		},
		Transport:  &http.Transport{MaxIdleConnsPerHost: requestsInFlight, DisableCompression: true},
		BufferPool: new(bufferpool.Pool),
	})
}

// runChild runs one of the processes under test. A server listens on args[0] until it is killed.
func runChild(role string, args []string, s settings) error {
	switch role {
	case "library":
		return measureLibrary(args, s)
	case "empty-http":
		return fasthttp.ListenAndServe(args[0], func(ctx *fasthttp.RequestCtx) { ctx.SetBodyString(`{"allowed":true}`) })
	case "bare-proxy":
		return serveBareProxy(args[0], args[1])
	case "empty-grpc":
		return serveEmptyGRPC(args[0])
	case "redis-script":
		return serveRedisScript(args[0], args[1])
	case "gubernator":
		return serveGubernator(args[0], args[1])
	}
	return fmt.Errorf("unknown -child %q", role)
}

type alwaysOK struct {
	envoy.UnimplementedRateLimitServiceServer
}

func (alwaysOK) ShouldRateLimit(context.Context, *envoy.RateLimitRequest) (*envoy.RateLimitResponse, error) {
	return &envoy.RateLimitResponse{OverallCode: envoy.RateLimitResponse_OK}, nil
}

func serveEmptyGRPC(address string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.NumStreamWorkers(2*requestsInFlight), grpc.StaticStreamWindowSize(1<<20), grpc.StaticConnWindowSize(16<<20))
	envoy.RegisterRateLimitServiceServer(server, alwaysOK{})
	return server.Serve(listener)
}

// serveRedisScript is the typical in-house limiter: one script call per request.
func serveRedisScript(address, store string) error {
	limiter := redis_rate.NewLimiter(redis.NewClient(&redis.Options{Addr: store, PoolSize: requestsInFlight}))
	return fasthttp.ListenAndServe(address, func(ctx *fasthttp.RequestCtx) {
		verdict, err := limiter.Allow(context.Background(), string(ctx.Request.Header.Peek("X-API-Key")), redis_rate.PerMinute(perMinuteLimit))
		if err != nil {
			ctx.Error(err.Error(), fasthttp.StatusInternalServerError)
		} else if verdict.Allowed == 0 {
			ctx.SetStatusCode(fasthttp.StatusTooManyRequests)
		}
	})
}

// serveGubernator runs a single-node cluster, its fastest configuration, with a cache that holds every key.
func serveGubernator(grpcAddress, httpAddress string) error {
	daemon, err := gubernator.SpawnDaemon(context.Background(), gubernator.DaemonConfig{
		GRPCListenAddress: grpcAddress, AdvertiseAddress: grpcAddress, HTTPListenAddress: httpAddress, CacheSize: 1_000_000, PeerDiscoveryType: "none",
	})
	if err != nil {
		return err
	}
	daemon.SetPeers([]gubernator.PeerInfo{{GRPCAddress: grpcAddress, HTTPAddress: httpAddress}})
	select {}
}
