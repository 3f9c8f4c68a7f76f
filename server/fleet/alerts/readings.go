package alerts

import (
	"maps"
	"sync"
	"time"

	"github.com/weir-limiter/weir/internal/protocol"
	"github.com/weir-limiter/weir/limiter"
	"github.com/weir-limiter/weir/server/fleet/eventlog"
)

// maxReadings bounds memory to about 100 MB. Readings expire, and workers repeat those of active counters, so
// this limits the counters that change within [eventlog.Retention], not the number of alerts.
const maxReadings = 250_000

type counterKey struct {
	rule    string
	counter uint64
}

type tenantKey struct{ rule, tenant string }

// reading is the balance of a quota counter at one time. Its JSON form is the stored state of a quota alert.
type reading struct {
	Rule    string `json:"rule"`
	Counter uint64 `json:"counter,string"`
	// Subject is empty, and Request has only the tenant, if no check of the counter has been seen.
	Subject   string          `json:"subject,omitempty"`
	Request   limiter.Request `json:"request"`
	Worker    string          `json:"worker,omitempty"`
	Limit     int64           `json:"limit"`
	Remaining int64           `json:"remaining"`
	At        time.Time       `json:"at"`
}

func (r *reading) getKey() counterKey { return counterKey{r.Rule, r.Counter} }

func (r *reading) getTenantKey() tenantKey {
	return tenantKey{r.Rule, protocol.StorableName(r.Request.Tenant)}
}

func (r *reading) computeUsedPercent() float64 {
	return 100 * (float64(r.Limit) - float64(r.Remaining)) / float64(r.Limit)
}

// ReadingCache holds the latest reading of each recently active quota counter, and recent resets. Every server
// keeps one, so that any can take over evaluation. The zero value is ready for concurrent use.
type ReadingCache struct {
	mu sync.Mutex
	// The readings are immutable.
	readings map[counterKey]*reading
	resetAt  map[tenantKey]time.Time
}

// Add records the quota readings and resets in activity. Sampled decisions count as readings too: they identify
// the subject of a counter that only a settlement reports, and workers of earlier releases send nothing else.
func (c *ReadingCache) Add(activity *eventlog.Activity) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.readings == nil {
		c.readings = map[counterKey]*reading{}
		c.resetAt = map[tenantKey]time.Time{}
	}
	for _, sample := range activity.Samples {
		// Other refusals report a balance of zero whatever has been used.
		if sample.Quota && (sample.Outcome == protocol.Allowed || sample.Outcome == protocol.Outcome(limiter.OverLimit)) {
			c.addSampleLocked(sample)
		}
	}
	for _, sample := range activity.QuotaReadings {
		c.addSampleLocked(sample)
	}
	for _, reset := range activity.Resets {
		c.resetAt[tenantKey{reset.Rule, reset.Tenant}] = reset.At
	}
}

func (c *ReadingCache) addSampleLocked(sample *protocol.Sample) {
	next := &reading{
		Rule: sample.Rule, Counter: sample.Counter, Subject: sample.Subject, Request: sample.Request,
		Worker: sample.Worker, Limit: sample.Limit, Remaining: sample.Remaining, At: sample.At,
	}
	previous := c.readings[next.getKey()]
	// Readings under half only supply subjects, so they get half of the capacity.
	isFull := len(c.readings) >= maxReadings || len(c.readings) >= maxReadings/2 && !protocol.IsNearQuota(next.Limit, next.Remaining)
	if next.Limit > 0 && (previous != nil || !isFull) {
		c.readings[next.getKey()] = mergeReadings(previous, next)
	}
}

// mergeReadings returns the later balance of two readings of one counter, with the subject if either has it.
// previous may be nil.
func mergeReadings(previous, next *reading) *reading {
	if previous == nil {
		return next
	}
	if next.At.Before(previous.At) {
		previous, next = next, previous
	}
	if next.Subject != "" || previous.Subject == "" {
		return next
	}
	merged := *next
	merged.Subject = previous.Subject
	merged.Request = previous.Request
	return &merged
}

// Prune removes what is older than [eventlog.Retention].
func (c *ReadingCache) Prune(now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.readings, func(_ counterKey, r *reading) bool { return now.Sub(r.At) > eventlog.Retention })
	maps.DeleteFunc(c.resetAt, func(_ tenantKey, at time.Time) bool { return now.Sub(at) > eventlog.Retention })
}

// copyContents returns a copy of the cache's maps.
func (c *ReadingCache) copyContents() (map[counterKey]*reading, map[tenantKey]time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.readings), maps.Clone(c.resetAt)
}

// discard removes r, unless a later reading has replaced it.
func (c *ReadingCache) discard(r *reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if current := c.readings[r.getKey()]; current != nil && !current.At.After(r.At) {
		delete(c.readings, r.getKey())
	}
}
