package storesync

import (
	"github.com/weir-limiter/weir/limiter/internal/algorithm"
	"github.com/weir-limiter/weir/limiter/internal/hashtable"
	"github.com/weir-limiter/weir/limiter/internal/storeproto"
)

// Exchanger is state outside the counter table that is exchanged through a demand table, once per sync interval.
type Exchanger interface {
	GetTableID() hashtable.ID
	// TakeReport fills in request. If it reports false, it is not called again until the next StartExchanges.
	TakeReport(request *storeproto.Counter, now algorithm.Micros) (isActive bool)
	// ApplyReply is called if the store answers the report.
	ApplyReply(reply *storeproto.Counter, now algorithm.Micros)
}

// StartExchanges adds exchanger to the batches of its store shard.
func (c *Client) StartExchanges(exchanger Exchanger) {
	s := c.getShard(exchanger.GetTableID().HashTag)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exchangers = append(s.exchangers, exchanger)
}

// addExchangers adds the reports that are due after the batch's counters, and reports whether more are.
func (s *shardClient) addExchangers(now algorithm.Micros) (hasMore bool) {
	if len(s.dueExchangers) == 0 && now-s.exchangedAt >= storeproto.SyncInterval/2 {
		s.exchangedAt = now
		s.mu.Lock()
		s.dueExchangers, s.exchangers = s.exchangers, nil
		s.mu.Unlock()
	}
	if len(s.dueExchangers) == 0 {
		return false
	}
	b := &s.batch
	count := min(len(s.dueExchangers), minBatchReports)
	for _, exchanger := range s.dueExchangers[:count] {
		var request storeproto.Counter
		if exchanger.TakeReport(&request, now) {
			b.Counters = append(b.Counters, request)
			b.exchangers = append(b.exchangers, exchanger)
		}
	}
	s.dueExchangers = s.dueExchangers[count:]
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exchangers = append(s.exchangers, b.exchangers...)
	return len(s.dueExchangers) > 0
}
