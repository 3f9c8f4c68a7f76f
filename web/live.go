package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"
	"github.com/coder/websocket"

	"github.com/weir-limiter/weir/server/auth"
)

const (
	// feedInterval is the time between feed messages. It equals the interval at which workers report.
	// console.js marks a page as stale after four missed messages.
	feedInterval = time.Second
	// feedTimeout bounds rendering a page and writing a message. It is below the 12 s after which console.js reconnects.
	feedTimeout = 10 * time.Second
	// feedRetryInterval slows the rendering of a page that fails, to spare a database that is already failing.
	feedRetryInterval = 5 * feedInterval
	// configRefreshInterval is for pages that show only rules. A new revision renders them at once, so it has to
	// keep up only with relative times and expiry.
	configRefreshInterval = 10 * feedInterval
	// statusSignedOut is the close code on which console.js navigates to the sign-in page.
	statusSignedOut websocket.StatusCode = 4401
)

// serveFeed sends the health banner every feedInterval, and the page in the "page" parameter whenever it has been
// rendered again.
func (c *console) serveFeed(w http.ResponseWriter, r *http.Request) {
	subscriber, authErr := c.authenticate(r)
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has written the response, including the 403 for a cross-origin request.
	}
	status := websocket.StatusTryAgainLater
	if errors.Is(authErr, auth.ErrUnauthenticated) {
		// A close code is needed because scripts cannot read the HTTP status of a failed handshake.
		status = statusSignedOut
	} else if authErr == nil {
		ctx, cancel := subscriber.principal.TrackConnection(conn.CloseRead(r.Context()))
		defer cancel()
		c.runFeed(ctx, conn, subscriber, r.URL.Query().Get("page"))
	}
	_ = conn.Close(status, "") // The browser may have disconnected already.
}

func (c *console) runFeed(ctx context.Context, conn *websocket.Conn, subscriber request, pageURL string) {
	buildBanner := func(context.Context) view { return view{body: c.buildHealthBanner(subscriber)} }
	buildRevision := func(ctx context.Context) view { return c.buildRevisionView(ctx, subscriber) }
	buildPage := func(ctx context.Context) view { return c.buildLiveView(ctx, subscriber, pageURL) }
	// The browser has just loaded the page, so an older rendering would revert the result of the user's last action.
	connectedAt := time.Now()
	var lastSent *renderedPage
	for ctx.Err() == nil {
		message := c.renderCache.getOrRender(fmt.Sprint("banner ", subscriber.isNamespacedSession()), time.Time{}, buildBanner).html
		if pageURL != "" {
			// The revision is part of the key, so that a rule change appears without waiting for a long refresh interval.
			revision := c.renderCache.getOrRender("revision", time.Time{}, buildRevision).html
			cacheKey := fmt.Sprintf("%s %s %q %q %q %s", revision, subscriber.principal.Role, subscriber.principal.Namespaces, subscriber.namespace, subscriber.Host, pageURL)
			if page := c.renderCache.getOrRender(cacheKey, connectedAt, buildPage); page != lastSent {
				message = slices.Concat(message, page.html)
				lastSent = page
			}
		}
		if writeFeedMessage(ctx, conn, message) != nil {
			return
		}
		// All feeds wake at the same instant, so that they share one cache entry.
		nextTick := time.Now().Truncate(feedInterval).Add(feedInterval)
		select {
		case <-ctx.Done():
		case <-time.After(time.Until(nextTick)):
		}
	}
}

// buildRevisionView renders the latest revision number. Caching it costs one query per feedInterval for all feeds.
func (c *console) buildRevisionView(ctx context.Context, subscriber request) view {
	snapshot, err := c.service.GetRules(ctx, subscriber.principal)
	if err != nil {
		return view{body: templ.NopComponent} // The page's own handler reports the same error.
	}
	return view{body: templ.Raw(formatInt(snapshot.Revision))}
}

func writeFeedMessage(ctx context.Context, conn *websocket.Conn, message []byte) error {
	ctx, cancel := context.WithTimeout(ctx, feedTimeout)
	defer cancel()
	return conn.Write(ctx, websocket.MessageText, message)
}

// buildLiveView renders pageURL for the feed. An error becomes a banner, because the page's values are then stale.
func (c *console) buildLiveView(ctx context.Context, subscriber request, pageURL string) view {
	pageURL = sanitizeRedirectURL(pageURL)
	var v view
	var err error = errPageNotFound
	if urlPath, _, _ := strings.Cut(pageURL, "?"); c.livePatterns[c.findPattern(urlPath)] {
		v, err = c.buildViewAt(ctx, subscriber, pageURL)
	}
	if err != nil {
		return view{body: feedErrorBanner(toHTTPError(err).message), refreshInterval: feedRetryInterval}
	}
	return view{body: templ.Join(feedErrorBanner(""), v.body), refreshInterval: v.refreshInterval}
}
