package limiterd

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"net"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/weir-limiter/weir/internal/tlsreload"
	"github.com/weir-limiter/weir/limiter/identity"
	"github.com/weir-limiter/weir/limiterd/internal/checkhttp"
	"github.com/weir-limiter/weir/limiterd/internal/entrypoint"
	"github.com/weir-limiter/weir/limiterd/internal/llm"
	"github.com/weir-limiter/weir/limiterd/internal/proxy"
	"github.com/weir-limiter/weir/limiterd/rls"
	"github.com/weir-limiter/weir/push/pushmetrics"
)

// listener is a listening socket and its server. Both are nil if its address is not configured.
type listener struct {
	socket net.Listener
	server interface {
		Serve(net.Listener) error
		Shutdown(context.Context) error
	}
}

func (l *listener) getAddress() string {
	if l.socket == nil {
		return ""
	}
	return l.socket.Addr().String()
}

func (w *Worker) getURL(l *listener) string {
	switch {
	case l.socket == nil:
		return ""
	case w.config.TLSCert != "":
		return "https://" + l.getAddress()
	}
	return "http://" + l.getAddress()
}

// listen binds every address. It runs first, so that a duplicate worker fails before it touches any state.
func (w *Worker) listen() error {
	for _, binding := range []struct {
		listener         *listener
		address, purpose string
	}{
		{&w.check, w.config.Listen, "checks"},
		{&w.rls, w.config.RLSListen, "Envoy (--rls-listen)"},
		{&w.proxy, w.config.ProxyListen, "the proxy (--proxy-listen)"},
	} {
		if binding.address == "" {
			continue
		}
		socket, err := net.Listen("tcp", binding.address)
		if err != nil {
			return fmt.Errorf("can't listen for %s: %w", binding.purpose, err)
		}
		binding.listener.socket = socket
		w.closers = append(w.closers, func(context.Context) error {
			_ = socket.Close() // already closed, unless Start failed
			return nil
		})
	}
	return nil
}

// createServers gives each bound socket its server.
func (w *Worker) createServers() error {
	tlsConfig, err := tlsreload.NewConfig(w.config.TLSCert, w.config.TLSKey, w.log)
	if err != nil {
		return err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		pushmetrics.NewCollector(w.agent),
		pushmetrics.NewConcurrencyCollector(w.agent.Limiter()),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	if w.ruleCounter != nil {
		registry.MustRegister(w.ruleCounter)
	}
	checkServer := w.newCheckServer(tlsConfig, registry)
	w.check.server = checkServer
	if w.proxy.socket != nil {
		if w.proxy.server, err = w.newProxyServer(tlsConfig, registry); err != nil {
			return err
		}
	}
	w.watchRules(checkServer)
	if w.rls.socket != nil { // last, because it starts goroutines that only Shutdown stops
		w.rls.server = w.newRLSServer(tlsConfig)
	}
	return nil
}

// watchRules logs warnings about the current rules, and schedules those about later ones.
func (w *Worker) watchRules(checkServer *checkhttp.Server) {
	warner := &ruleWarner{limiter: w.limiter, logger: w.log, logged: map[warningKey]string{}, entryPoints: []identityEntryPoint{
		{"the proxy", w.getProxyIdentity(), func() bool { return w.proxy.socket != nil }},
		{"forward-auth", checkServer.ForwardAuthIdentity(), checkServer.HasServedForwardAuth},
	}}
	if w.config.LLM {
		warner.meteredUnits = llm.ListUnitNames()
	}
	warner.logWarnings()
	w.backgroundTasks = append(w.backgroundTasks, warner.run)
}

// getProxyIdentity returns the sources of the proxy's attributes, with the model that --llm reads.
func (w *Worker) getProxyIdentity() *identity.Config {
	config := w.config.Identity
	if w.config.LLM {
		config.Attributes = map[string]identity.Source{llm.ModelAttribute: identity.JSONField("model")}
		maps.Copy(config.Attributes, w.config.Identity.Attributes)
	}
	return &config
}

func (w *Worker) newCheckServer(tlsConfig *tls.Config, registry *prometheus.Registry) *checkhttp.Server {
	return checkhttp.New(checkhttp.Config{
		Limiter:        w.limiter,
		Logger:         w.log,
		Metrics:        promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		IsDraining:     w.draining.Load,
		ObserveLatency: w.agent.ObserveLatency,
		Token:          w.config.CheckToken,
		TLS:            tlsConfig,
		Headers:        w.config.Headers,
		Identity:       w.config.Identity,
		CORSOrigins:    w.config.CORSOrigins,
		Profiling:      w.config.Profiling,
	})
}

func (w *Worker) newProxyServer(tlsConfig *tls.Config, registry *prometheus.Registry) (*proxy.Server, error) {
	upstream, err := proxy.ParseUpstream(w.config.Upstream)
	if err != nil {
		return nil, err
	}
	server := proxy.New(proxy.Config{
		Limiter:        w.limiter,
		Logger:         w.log,
		ObserveLatency: w.agent.ObserveLatency,
		Upstream:       upstream,
		LLM:            w.config.LLM,
		TLS:            tlsConfig,
		Headers:        w.config.Headers,
		Identity:       w.config.Identity,
		CORSOrigins:    w.config.CORSOrigins,
	})
	registry.MustRegister(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "weir_proxy_invalid_costs_total", Help: "Weir-Cost values from the upstream that were ignored as malformed."},
		func() float64 { return float64(server.InvalidCostCount()) },
	), prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "weir_proxy_estimated_calls_total", Help: "LLM calls that were charged an estimate, because no final usage arrived."},
		func() float64 { return float64(server.EstimatedCallCount()) },
	))
	return server, nil
}

func (w *Worker) newRLSServer(tlsConfig *tls.Config) *rls.Server {
	config := rls.Config{TLS: tlsConfig, Headers: w.config.Headers, Ready: w.Ready}
	if w.config.CheckToken != "" {
		config.Authorize = func(token string) bool { return entrypoint.TokensEqual(token, w.config.CheckToken) }
	}
	return rls.New(w.limiter, config)
}
