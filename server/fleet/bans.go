package fleet

import (
	"context"

	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
)

// ListBans is [workers.Dispatcher.ListBans].
func (h *Hub) ListBans(ctx context.Context, query limiter.BanQuery) (model.BanPage, error) {
	return h.dispatcher.ListBans(ctx, query)
}

// LiftBan is [workers.Dispatcher.LiftBan].
func (h *Hub) LiftBan(ctx context.Context, id string) error { return h.dispatcher.LiftBan(ctx, id) }
