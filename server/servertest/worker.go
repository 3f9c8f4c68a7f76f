package servertest

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/weir-limiter/weir/internal/testenv"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/push"
)

// ConnectWorker runs a worker's engine and agent against s until the test ends, and waits until it has rules.
func (s *Server) ConnectWorker(t testing.TB, token string) *limiter.Limiter {
	t.Helper()
	agent, err := push.NewAgent(push.Config{Server: s.URL, Token: token, Logger: slog.New(slog.DiscardHandler)})
	testenv.RequireNoError(t, err)
	engine := limiter.New(limiter.Config{Observer: agent})
	agent.Start(engine)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = agent.Close(ctx)
		_ = engine.Close(ctx)
	})
	testenv.WaitUntil(t, "the worker has rules", engine.Ready)
	return engine
}
