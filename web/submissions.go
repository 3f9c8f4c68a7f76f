package web

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/weir-limiter/weir/web/internal/ui"
)

const (
	// doubleSubmitWindow is how long after a write a duplicate request counts as a double click, and so receives
	// the same response. It covers the round trip of a slow connection.
	doubleSubmitWindow = 5 * time.Second
	// resubmitWindow is how long a submission is remembered, so that Back or Reload does not repeat it.
	resubmitWindow = time.Hour
	// maxStoredResults bounds a resultCache to a few megabytes. People submit far fewer forms per resubmitWindow.
	maxStoredResults = 10_000
)

// submissionKey identifies one submission of one rendered form.
type submissionKey [sha256.Size]byte

// resultCache runs an action once per key, and shares its result with concurrent and later callers. It is safe for
// concurrent use.
type resultCache[T any] struct {
	ttl time.Duration

	mu      sync.Mutex
	entries map[submissionKey]*cachedResult[T]
}

type cachedResult[T any] struct {
	// done is closed once result is set.
	done   chan struct{}
	result T
}

func newResultCache[T any](ttl time.Duration) *resultCache[T] {
	return &resultCache[T]{ttl: ttl, entries: map[submissionKey]*cachedResult[T]{}}
}

// runOnce returns the stored result for key, or else calls action. The result is stored for ttl if action returns
// true. Otherwise only the callers that are already waiting share it.
func (c *resultCache[T]) runOnce(key submissionKey, action func() (result T, store bool)) T {
	c.mu.Lock()
	entry, exists := c.entries[key]
	if exists {
		c.mu.Unlock()
		<-entry.done
		return entry.result
	}
	entry = &cachedResult[T]{done: make(chan struct{})}
	c.entries[key] = entry
	c.mu.Unlock()

	var store bool
	defer func() { // Deferred, so that a panic in action does not block the waiting callers.
		c.scheduleEviction(key, store)
		close(entry.done)
	}()
	entry.result, store = action()
	return entry.result
}

func (c *resultCache[T]) scheduleEviction(key submissionKey, store bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !store || len(c.entries) > maxStoredResults {
		delete(c.entries, key)
		return
	}
	time.AfterFunc(c.ttl, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.entries, key)
	})
}

// actionResult is what a handler returned for a submission.
type actionResult struct {
	view view
	err  error
}

// isWrite reports whether the action succeeded in changing something. Every such view has a notice.
func (a actionResult) isWrite() bool { return a.err == nil && a.view.notice != "" }

// submissionLog makes form submissions idempotent on this server.
type submissionLog struct {
	// responses holds complete views, which may contain the secret of a new token, for doubleSubmitWindow.
	responses *resultCache[actionResult]
	// receipts holds only a redirect and a notice, for resubmitWindow.
	receipts *resultCache[actionResult]
}

func newSubmissionLog() submissionLog {
	return submissionLog{
		responses: newResultCache[actionResult](doubleSubmitWindow),
		receipts:  newResultCache[actionResult](resubmitWindow),
	}
}

// hashSubmission covers the field values as well as the submission id, so an edited form is a new submission.
func hashSubmission(r *http.Request, session string) submissionKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %s", session, r.URL.RequestURI(), r.PostForm.Encode()))
}

// deduplicate returns a handler that calls handle at most once for each successful submission of a form.
func (l submissionLog) deduplicate(handle pageHandler) pageHandler {
	return func(r request) (view, error) {
		if r.PostForm.Get(ui.SubmissionField) == "" {
			return handle(r)
		}
		// A second click aborts the first request, whose write must complete so that the second can report it.
		r.Request = r.WithContext(context.WithoutCancel(r.Context()))
		key := hashSubmission(r.Request, readCookie(r.Request, sessionCookie))
		result := l.responses.runOnce(key, func() (actionResult, bool) {
			result := l.runOrGetReceipt(key, r, handle)
			return result, result.isWrite()
		})
		return result.view, result.err
	}
}

// runOrGetReceipt calls handle, or returns a redirect that says that the submission was already processed.
func (l submissionLog) runOrGetReceipt(key submissionKey, r request, handle pageHandler) actionResult {
	var firstResult *actionResult
	receipt := l.receipts.runOnce(key, func() (actionResult, bool) {
		v, err := handle(r)
		firstResult = &actionResult{v, err}
		return actionResult{view: view{
			redirectURL: cmp.Or(v.redirectURL, r.URL.Path),
			notice:      "This form was already submitted, so the action was not repeated. Its result was: " + v.notice,
		}}, firstResult.isWrite()
	})
	if firstResult != nil {
		return *firstResult
	}
	return receipt
}
