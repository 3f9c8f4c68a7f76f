package web

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"
)

// renderCache shares rendered HTML between all feeds of one page, so that the rendering cost is independent of
// the number of subscribers. It is safe for concurrent use.
type renderCache struct {
	mu      sync.Mutex
	entries map[string]*renderedPage
}

type renderedPage struct {
	createdAt time.Time
	once      sync.Once
	html      []byte
	// expiresAt is guarded by renderCache.mu, and is zero until html is set.
	expiresAt time.Time
}

func newRenderCache() *renderCache { return &renderCache{entries: map[string]*renderedPage{}} }

// getOrRender returns the cached page for key. It calls buildView if there is none, if the view's refresh interval
// has elapsed, or if the page was created before notBefore.
func (c *renderCache) getOrRender(key string, notBefore time.Time, buildView func(context.Context) view) *renderedPage {
	page := c.getOrCreateEntry(key, notBefore, time.Now())
	page.once.Do(func() {
		// The context is independent of the first subscriber, which may disconnect while others wait.
		ctx, cancel := context.WithTimeout(context.Background(), feedTimeout)
		defer cancel()
		v := buildView(ctx)
		var html bytes.Buffer
		if v.body.Render(context.WithoutCancel(ctx), &html) == nil {
			// Browsers close a websocket that sends invalid UTF-8 in a text message.
			page.html = bytes.ToValidUTF8(html.Bytes(), []byte("\uFFFD"))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		page.expiresAt = time.Now().Truncate(feedInterval).Add(max(v.refreshInterval, feedInterval))
	})
	return page
}

func (c *renderCache) getOrCreateEntry(key string, notBefore, now time.Time) *renderedPage {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ string, page *renderedPage) bool {
		return !page.expiresAt.IsZero() && !now.Before(page.expiresAt)
	})
	if page := c.entries[key]; page == nil || page.createdAt.Before(notBefore) {
		c.entries[key] = &renderedPage{createdAt: now}
	}
	return c.entries[key]
}
