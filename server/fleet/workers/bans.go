package workers

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/model"
)

// ListBans asks workers in every region for the bans that query selects. query.Limit must be positive. The error is
// [ErrNoWorkers].
func (d *Dispatcher) ListBans(ctx context.Context, query limiter.BanQuery) (model.BanPage, error) {
	pageSize := query.Limit
	query.Limit++ // the extra ban shows whether another page follows
	result := d.broadcastCommand(ctx, &protocol.Command{ID: rand.Text(), BanQuery: &query, MinRevision: d.getLatestRevision(ctx)}, false)
	if result.Workers == 0 {
		return model.BanPage{}, ErrNoWorkers
	}
	page := model.BanPage{Bans: append([]limiter.Ban{}, result.Bans...)}
	slices.SortFunc(page.Bans, func(a, b limiter.Ban) int { return strings.Compare(b.Cursor(), a.Cursor()) })
	if len(page.Bans) > pageSize {
		page.Bans = page.Bans[:pageSize]
		page.Next = page.Bans[pageSize-1].Cursor()
	}
	return page, nil
}

// LiftBan ends a ban and resets its counter, on every worker. The error is [ErrNoWorkers] or [ErrPartial].
func (d *Dispatcher) LiftBan(ctx context.Context, id string) error {
	result := d.broadcastCommand(ctx, &protocol.Command{ID: rand.Text(), LiftBan: id, MinRevision: d.getLatestRevision(ctx)}, false)
	switch {
	case result.Failure != nil:
		return fmt.Errorf("%w: it missed %s: %s", ErrPartial, model.FormatWorkerCount(result.Missed), result.Failure.ErrorMessage)
	case result.Workers == 0:
		return ErrNoWorkers
	case result.Missed > 0:
		return fmt.Errorf("%w: %s did not answer", ErrPartial, model.FormatWorkerCount(result.Missed))
	}
	return nil
}

// mergeBans adds part to total, and keeps the one that expires last of two bans with the same ID.
func mergeBans(total, part []limiter.Ban) []limiter.Ban {
	indexByID := make(map[string]int, len(total))
	for i, ban := range total {
		indexByID[ban.ID] = i
	}
	for _, ban := range part {
		if i, isListed := indexByID[ban.ID]; !isListed {
			total = append(total, ban)
		} else if ban.Expires.After(total[i].Expires) {
			total[i] = ban
		}
	}
	return total
}
