package adaptive

// A stall is a time without any response that lasts stallLatencies, which is longer than nearly every request, and at
// least minStallTime seconds, which is longer than any gap between reports.
const stallLatencies, minStallTime = 10, 1

// stallState detects that every slot is held by a request that doesn't end.
type stallState struct {
	// latency is that of the last window, or 0 before the first.
	latency float64
	// duration is the time since the last response.
	duration   float64
	hasReacted bool
}

// respondToStall admits Min more requests, once. If the slots belong to lost tickets, those requests give the samples
// by which the limit recovers. If the backend hangs, it gets no more than that.
func (c *Controller) respondToStall(observed *Window, elapsed float64) {
	s := &c.stall
	if observed.Completed > 0 {
		*s = stallState{latency: s.latency}
		return
	}
	s.duration += elapsed
	if s.hasReacted || s.latency == 0 || observed.Refused == 0 || s.duration < max(stallLatencies*s.latency, minStallTime) {
		return
	}
	s.hasReacted = true
	c.previous = nil
	c.setLimit(max(c.limit, observed.SlotTime/elapsed+c.config.Min))
}
