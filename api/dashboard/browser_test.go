package dashboard_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/internal/testrig/testenv"
)

// tab is a page in a real Chromium. Its test fails if the page throws, logs an
// error or breaks the content security policy.
type tab struct {
	t   testing.TB
	ctx context.Context

	mu         sync.Mutex
	complaints []string
}

// chromium is the one browser of all the tests, started by the first that needs it.
var chromium struct {
	once sync.Once
	ctx  context.Context
	err  error
	stop func()
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func startChromium(program string) {
	// chromedp adds --no-sandbox by itself, and only for root.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.WSURLReadTimeout(testenv.Patience),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeBrowser := chromedp.NewContext(allocator)
	chromium.ctx, chromium.err = ctx, chromedp.Do(ctx)
	chromium.stop = func() {
		closeBrowser()
		stop()
	}
}

// openTab opens a window with storage of its own. It comes first in a test, which it may skip.
func openTab(t testing.TB) *tab {
	t.Helper()
	program := testenv.Program(t, "chromium", "chromium-browser", "google-chrome",
		"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome")
	chromium.once.Do(func() { startChromium(program) })
	testenv.Check(t, chromium.err)
	ctx, closeTab := chromedp.NewContext(chromium.ctx, chromedp.WithNewBrowserContext())
	testenv.Check(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900), chromedp.Func(keepFocus)))

	b := &tab{t: t, ctx: ctx}
	var listening sync.WaitGroup
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			b.hear(message)
		}
	})
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the page reads:\n%s", b.text("body"))
		}
		closeTab()
		listening.Wait()
		for _, complaint := range b.takeComplaints() {
			t.Errorf("the browser complained: %s", complaint)
		}
	})
	return b
}

// keepFocus makes a page count as the one in front, whatever windows other tests open.
func keepFocus(ctx context.Context, target *chromedp.Target) error {
	_, err := cdp.Call(ctx, target, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
	return err
}

// hear keeps every warning and error but the browser's own note of a call that
// was refused or lost, which the page is expected to cope with.
func (b *tab) hear(message chromedp.ConsoleMessage) {
	grave := []chromedp.ConsoleType{chromedp.ConsoleWarning, chromedp.ConsoleError, chromedp.ConsoleException}
	failedCall := message.Source == "network" && (strings.Contains(message.URL, "/v1/") || strings.Contains(message.Text, "net::ERR_"))
	if slices.Contains(grave, message.Type) && !failedCall {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.complaints = append(b.complaints, message.String())
	}
}

func (b *tab) takeComplaints() (complaints []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	complaints, b.complaints = b.complaints, nil
	return complaints
}

func run[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

// eval evaluates JavaScript, made as fmt.Sprintf does, and awaits its result.
func eval[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	return run(b, chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise))
}

// load loads the dashboard of the node at url afresh.
func (b *tab) load(url, page string) {
	b.t.Helper()
	run(b, chromedp.Navigate("about:blank"))
	run(b, chromedp.Navigate(url+"/#/"+page))
}

// visit moves to another page of the dashboard, as a link does.
func (b *tab) visit(page string) {
	b.t.Helper()
	eval[string](b, "location.hash = %q", "#/"+page)
}

// text returns the text of all the elements that match selector.
func (b *tab) text(selector string) string {
	b.t.Helper()
	return eval[string](b, `[...document.querySelectorAll(%q)].map(e => e.innerText ?? e.textContent).join(" ").replace(/\s+/g, " ")`, selector)
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return eval[int](b, "document.querySelectorAll(%q).length", selector)
}

// see waits until the elements that match selector show all the texts.
func (b *tab) see(selector string, texts ...string) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprintf("%s shows %q", selector, texts), func() bool {
		shown := b.text(selector)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) })
	})
}

// seeNo waits until no element that matches selector shows the text.
func (b *tab) seeNo(selector, text string) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprintf("%s does not show %q", selector, text), func() bool { return !strings.Contains(b.text(selector), text) })
}

// until waits until JavaScript, made as fmt.Sprintf does, is true.
func (b *tab) until(what, format string, args ...any) {
	b.t.Helper()
	testenv.Eventually(b.t, what, func() bool { return eval[bool](b, "Boolean("+format+")", args...) })
}

// photograph saves what the window shows, if LOCKD_SCREENSHOTS names a directory.
func (b *tab) photograph(name string) {
	b.t.Helper()
	if dir := os.Getenv("LOCKD_SCREENSHOTS"); dir != "" {
		testenv.Check(b.t, os.WriteFile(filepath.Join(dir, name+".png"), run(b, chromedp.CaptureScreenshot()), 0o600))
	}
}

// seeCount waits until exactly n elements match selector.
func (b *tab) seeCount(selector string, n int) {
	b.t.Helper()
	testenv.Eventually(b.t, fmt.Sprintf("there are %d of %s", n, selector), func() bool { return b.count(selector) == n })
}

// activate gives the focus to the first element that matches selector, and
// presses Enter. So whatever a test does can be done without a mouse.
func (b *tab) activate(selector string) {
	b.t.Helper()
	b.focus(selector)
	b.press("\r")
}

func (b *tab) focus(selector string) {
	b.t.Helper()
	testenv.Eventually(b.t, selector+" takes the focus", func() bool {
		return eval[bool](b, "(e => (e?.focus(), e === document.activeElement))(document.querySelector(%q))", selector)
	})
}

// fill types text over what a field had.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.focus(selector)
	eval[bool](b, "document.activeElement.select(); true")
	b.press(text)
}

func (b *tab) press(keys string) {
	b.t.Helper()
	run(b, chromedp.KeyEvent(keys))
}
