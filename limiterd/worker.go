// Package limiterd is Weir's worker: one limiter behind /check, forward-auth, Envoy's rate limit service
// and a reverse proxy. Each entry point only translates its protocol to calls of the limiter.
package limiterd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/version"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/limiter/redisstore"
	"github.com/weir-limiter/weir/push"
	"github.com/weir-limiter/weir/push/pushmetrics"
)

// The drain and the two closers that wait for the network, to the server and to Redis, take at most 25 of the
// 30 seconds that Kubernetes allows after SIGTERM.
const (
	drainTimeout = 15 * time.Second
	closeTimeout = 5 * time.Second
)

// Worker is a running worker.
type Worker struct {
	config  Config
	log     *slog.Logger
	limiter *limiter.Limiter
	agent   *push.Agent
	// ruleCounter is nil without --rule-metrics.
	ruleCounter *pushmetrics.RuleCounter

	check, rls, proxy listener
	draining          atomic.Bool
	// backgroundTasks run until the listeners have drained. Then closers run, in reverse order.
	backgroundTasks []func(context.Context)
	closers         []func(context.Context) error
	// countersLoaded is set once saving the counters can no longer overwrite unread ones.
	countersLoaded bool

	stopped chan struct{}
	err     error
}

// Start returns once every listener is bound. When ctx is done, the worker drains; see [Worker.Wait].
func Start(ctx context.Context, config Config) (*Worker, error) {
	config.Listen = cmp.Or(config.Listen, "127.0.0.1:8081")
	if err := config.validate(); err != nil {
		return nil, err
	}
	w := &Worker{config: config, log: cmp.Or(config.Logger, slog.Default()), stopped: make(chan struct{})}
	steps := []func() error{w.listen, w.lockDataDirectory, w.createJWTVerifier, w.createAgent, w.createLimiter, w.restoreCounters, w.startRuleSource, w.createServers}
	for _, step := range steps {
		if err := step(); err != nil {
			return nil, errors.Join(err, w.close())
		}
	}
	go func() {
		w.err = errors.Join(w.run(ctx), w.close())
		close(w.stopped)
	}()
	return w, nil
}

// Wait returns when the worker has drained and saved its state, with the error that stopped it, if any.
func (w *Worker) Wait() error {
	<-w.stopped
	return w.err
}

// Ready reports whether the worker has rules and is not draining.
func (w *Worker) Ready() bool { return w.limiter.Ready() && !w.draining.Load() }

// URL returns the base URL of /check.
func (w *Worker) URL() string { return w.getURL(&w.check) }

// ProxyURL returns the URL of the reverse proxy, or "" if there is none.
func (w *Worker) ProxyURL() string { return w.getURL(&w.proxy) }

// RLSAddress returns the address of Envoy's rate limit service, or "" if there is none.
func (w *Worker) RLSAddress() string { return w.rls.getAddress() }

// lockDataDirectory creates --data, and locks it until every other closer has run.
func (w *Worker) lockDataDirectory() error {
	if w.config.Data == "" {
		return nil
	}
	// The name is the one that earlier releases lock, so that they exclude each other too.
	lock, err := fileutil.Lock(filepath.Join(w.config.Data, "counters.lock"), "worker")
	if err != nil {
		return err
	}
	w.closers = append(w.closers, func(context.Context) error { return lock.Close() })
	return nil
}

func (w *Worker) createAgent() (err error) {
	config := &w.config
	decisionLog, err := openDecisionLog(config.DecisionLog)
	if err != nil {
		return fmt.Errorf("--decision-log: %w", err)
	}
	w.agent, err = push.NewAgent(push.Config{
		Server: config.Server, Token: config.Token, DataDir: config.Data, WorkerID: config.WorkerID, Region: config.Region,
		Version: version.String(), CheckURL: w.URL(), Logger: w.log, DecisionLog: decisionLog, LogAllowed: config.DecisionLogAll,
	})
	if err != nil {
		return fmt.Errorf("--server: %w", err)
	}
	// This releases the agent's lock if a later step fails. Otherwise startRuleSource's closer has closed it.
	w.closers = append(w.closers, func(ctx context.Context) error {
		_ = w.agent.Close(ctx)
		return nil
	})
	return nil
}

func (w *Worker) createLimiter() (err error) {
	config := &w.config
	limiterConfig := limiter.Config{
		Observer: w.agent, Region: config.Region, Namespace: config.Namespace, MaxKeys: config.MaxKeys, Reach: config.Reach, ReachBy: config.ReachBy,
		StoreTimeout: config.StoreTimeout, StrictTimeout: config.StrictTimeout, Logger: w.log,
	}
	if limiterConfig.DefaultResponse, err = config.Response.Normalize(); err != nil {
		return fmt.Errorf("the --response flags: %w", err)
	}
	if len(config.Rules) > 0 {
		if limiterConfig.Secret, err = w.loadOrCreateSecret(); err != nil {
			return err
		}
	}
	if config.Redis != "" {
		store, err := redisstore.Open(config.Redis)
		if err != nil {
			return fmt.Errorf("--redis: %w", err)
		}
		limiterConfig.Store = store
		w.closers = append(w.closers, func(context.Context) error { return store.Close() })
	}
	if config.RuleMetrics > 0 {
		w.ruleCounter = pushmetrics.NewRuleCounter(limiterConfig.Observer, config.RuleMetrics)
		limiterConfig.Observer = w.ruleCounter
	}
	w.limiter = limiter.New(limiterConfig)
	if w.ruleCounter != nil {
		w.ruleCounter.SetLimiter(w.limiter)
	}
	w.closers = append(w.closers, w.closeLimiter)
	return nil
}

// closeLimiter saves the counters after the limiter's last report, so that the file holds the usage that
// Redis did not receive. A failed report is an outage of Redis, not an error of the worker.
func (w *Worker) closeLimiter(ctx context.Context) error {
	if err := w.limiter.Close(ctx); err != nil {
		w.log.Warn("the last report did not reach Redis", "error", err)
	}
	if !w.countersLoaded {
		return nil
	}
	return w.saveCounters()
}

// startRuleSource loads the rule files, or connects to the server.
func (w *Worker) startRuleSource() error {
	if len(w.config.Rules) > 0 {
		if err := w.watchRuleFiles(); err != nil {
			return err
		}
	}
	w.agent.Start(w.limiter)
	w.closers = append(w.closers, func(ctx context.Context) error {
		if err := w.agent.Close(ctx); err != nil {
			w.log.Warn("the last reports were neither stored by the server nor saved", "error", err)
		}
		return nil
	})
	return nil
}

// run serves until ctx is done or a server fails, and then drains.
func (w *Worker) run(ctx context.Context) error {
	var tasks sync.WaitGroup
	taskCtx, stopTasks := context.WithCancel(context.WithoutCancel(ctx))
	defer tasks.Wait()
	defer stopTasks()
	for _, task := range w.backgroundTasks {
		tasks.Go(func() { task(taskCtx) })
	}

	group, ctx := errgroup.WithContext(ctx)
	for _, l := range []*listener{&w.check, &w.rls, &w.proxy} {
		if l.socket == nil {
			continue
		}
		group.Go(func() error {
			err := l.server.Serve(l.socket)
			if w.draining.Load() {
				return nil
			}
			return fmt.Errorf("serving %s: %w", l.getAddress(), err)
		})
		group.Go(func() error {
			<-ctx.Done()
			w.drainListener(context.WithoutCancel(ctx), l)
			return nil
		})
	}
	return group.Wait()
}

func (w *Worker) drainListener(ctx context.Context, l *listener) {
	w.draining.Store(true)
	time.Sleep(w.config.DrainDelay)
	w.limiter.DrainQueues()
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	if err := l.server.Shutdown(ctx); err != nil {
		w.log.Warn("requests were still in flight at shutdown", "address", l.getAddress(), "error", err)
	}
	_ = l.socket.Close() // Shutdown has closed it, unless it ran before Serve
}

func (w *Worker) close() (err error) {
	for _, closer := range slices.Backward(w.closers) {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		err = errors.Join(err, closer(ctx))
		cancel()
	}
	return err
}
