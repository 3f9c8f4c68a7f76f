package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/weir-limiter/weir/internal/testenv"
)

// browser is a tab of a real Chromium. An error in its console fails the test.
type browser struct {
	t       *testing.T
	ctx     context.Context
	baseURL string

	mu             sync.Mutex
	expectedErrors []string
	errors         []string
}

func newBrowser(t *testing.T, baseURL string) *browser {
	t.Helper()
	testenv.SkipIfShort(t)
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.RequireProgram(t, "chromium")), chromedp.WindowSize(1440, 900), chromedp.NoFirstRun,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-sync", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("blink-settings", "primaryHoverType=2,availableHoverTypes=2"), // Emulates a device with a mouse.
	)
	ctx, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, stopBrowser := chromedp.NewContext(ctx)
	b := &browser{t: t, ctx: ctx, baseURL: baseURL}
	messages := chromedp.Console(ctx)
	var listener sync.WaitGroup
	listener.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.recordMessage(message)
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			text, _ := evaluate[string](b, `location.href + "\n" + document.body.innerText`)
			t.Logf("the page was:\n%s", text)
		}
		stopBrowser()
		stopAllocator()
		listener.Wait()
		for _, message := range b.errors {
			t.Errorf("browser console: %s", message)
		}
	})
	return b
}

func (b *browser) recordMessage(message chromedp.ConsoleMessage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	isError := message.Type == chromedp.ConsoleError || message.Type == chromedp.ConsoleWarning || message.IsException()
	if isError && !slices.ContainsFunc(b.expectedErrors, func(text string) bool { return strings.Contains(message.Text, text) }) {
		b.errors = append(b.errors, message.String()+" at "+message.URL)
	}
}

// expectError allows console messages that contain text, for a failure that the test causes on purpose.
func (b *browser) expectError(text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.expectedErrors = append(b.expectedErrors, text)
}

func (b *browser) runActions(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// evaluate runs an expression in the page, with each %s replaced by an argument as a string literal.
func evaluate[T any](b *browser, expression string, texts ...string) (T, error) {
	literals := make([]any, len(texts))
	for i, text := range texts {
		literals[i], _ = json.Marshal(text)
	}
	ctx, cancel := context.WithTimeout(b.ctx, time.Minute)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[T](fmt.Sprintf(expression, literals...)))
}

func mustEvaluate[T any](b *browser, expression string, texts ...string) T {
	b.t.Helper()
	result, err := evaluate[T](b, expression, texts...)
	if err != nil {
		b.t.Fatalf("%s with %q: %v", expression, texts, err)
	}
	return result
}

// waitUntil waits until expression is truthy. It ignores exceptions, which occur while a page loads.
func (b *browser) waitUntil(expression string, texts ...string) {
	b.t.Helper()
	testenv.WaitUntil(b.t, fmt.Sprintf("%s with %q", expression, texts), func() bool {
		isTrue, _ := evaluate[bool](b, "Boolean("+expression+")", texts...)
		return isTrue
	})
}

func (b *browser) openPage(path string) {
	b.t.Helper()
	b.runActions(chromedp.Navigate(b.baseURL + path))
}

// waitForText waits until a visible element contains text, with whitespace collapsed.
func (b *browser) waitForText(selector, text string) {
	b.t.Helper()
	b.waitUntil(`[...document.querySelectorAll(%s)].some(e => e.checkVisibility() && e.innerText.replace(/\s+/g, " ").includes(%s))`, selector, text)
}

func (b *browser) getText(selector string) string {
	b.t.Helper()
	return mustEvaluate[string](b, `document.querySelector(%s).innerText`, selector)
}

func (b *browser) getFieldValue(selector string) string {
	b.t.Helper()
	return mustEvaluate[string](b, `document.querySelector(%s).value`, selector)
}

// activate focuses the link or button labeled text and presses Enter, so every test also covers keyboard use.
func (b *browser) activate(parentSelector, text string) {
	b.t.Helper()
	b.waitUntil(`(e => (e?.focus(), e && e === document.activeElement))([...document.querySelectorAll(%s)].find(e => (e.ariaLabel ?? e.innerText.trim()) === %s))`,
		parentSelector+" :is(a, button, summary)", text)
	b.runActions(chromedp.KeyEvent("\r"))
}

// navigateBy activates a control, accepts any confirmation dialog, and waits for the next page.
func (b *browser) navigateBy(parentSelector, text string) {
	b.t.Helper()
	b.waitUntil(`window.isOldPage = window.confirm = () => true`)
	b.activate(parentSelector, text)
	b.waitUntil(`!window.isOldPage && document.readyState === "complete"`)
}

// fillField replaces the content of a field by typing text.
func (b *browser) fillField(selector, text string) {
	b.t.Helper()
	b.waitUntil(`(e => (e.focus(), e.select(), e === document.activeElement))(document.querySelector(%s))`, selector)
	b.runActions(chromedp.KeyEvent("\b" + text))
}

// findCenter scrolls an element into view, and returns the viewport coordinates of its center.
func (b *browser) findCenter(selector string) (x, y float64) {
	b.t.Helper()
	center := mustEvaluate[[]float64](b, `(e => (e.scrollIntoView({block: "nearest"}), e = e.getBoundingClientRect(), [e.x + e.width / 2, e.y + e.height / 2]))(document.querySelector(%s))`, selector)
	return center[0], center[1]
}

// hoverOver moves the mouse to the center of an element.
func (b *browser) hoverOver(selector string) {
	b.t.Helper()
	x, y := b.findCenter(selector)
	b.runActions(chromedp.MouseEvent("mouseMoved", x, y))
}

// tap touches the center of an element.
func (b *browser) tap(selector string) {
	b.t.Helper()
	x, y := b.findCenter(selector)
	for _, event := range []input.DispatchTouchEventParams{
		{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}},
		{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
	} {
		if _, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, event); err != nil {
			b.t.Fatal(err)
		}
	}
}

// goBack presses Back, and waits until the URL ends with urlSuffix.
func (b *browser) goBack(urlSuffix string) {
	b.t.Helper()
	b.waitUntil(`(setTimeout(() => history.back()), true)`)
	b.waitUntil(`location.href.endsWith(%s) && document.readyState === "complete"`, urlSuffix)
}

func (b *browser) signIn(token string) {
	b.t.Helper()
	b.openPage("/console/sign-in#token=" + token)
	b.waitForText(".nav", "Overview")
}

func (b *browser) pressKeys(keys string) {
	b.t.Helper()
	b.runActions(chromedp.KeyEvent(keys))
}

// waitForFeedMessages waits until two more feed messages have arrived.
func (b *browser) waitForFeedMessages() {
	b.t.Helper()
	for range 2 {
		b.waitUntil(`window.previousMessageAt = lastHeard`)
		b.waitUntil(`lastHeard > window.previousMessageAt`)
	}
}
