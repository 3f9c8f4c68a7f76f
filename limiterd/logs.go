package limiterd

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/redis/go-redis/v9"
)

// redisLog logs go-redis's messages, one per failed dial, at debug level. The limiter logs an outage once.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

// go-redis has one logger for the whole process.
func init() { redis.SetLogger(redisLog{}) }
