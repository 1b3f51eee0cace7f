package dashboard_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/client"
)

func TestBackAndNextLeadWhereTheUserExpects(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	var claims []client.Claim
	for i := range 120 {
		claims = append(claims, client.Exclusive(fmt.Sprintf("job/%03d", i)))
	}
	c.holder("worker", claims...)
	b.load(c.url, "locks")
	b.activate(".pager button:last-child")
	b.see("tbody", "job/050")
	b.until("the new page is shown from its top", `%s(document.querySelector("tbody tr"))`, inView)

	b.activate("tbody tr:last-child a")
	b.see("h1", "job/099")
	b.until("the key's page is shown from its top", "scrollY == 0")
	eval[any](b, "history.back(); 0")
	b.see(".card", "job/050", "Page 2")
	b.until("the row that was followed is in view", `%s(document.querySelector("tbody tr:last-child a"))`, inView)
	b.activate(".pager button:first-of-type")
	b.see(".card", "job/000", "Page 1")

	b.visit("locks?prefix=job/1")
	b.fill(".search input", "job/11")
	b.seeCount("tbody tr", 10)
	eval[any](b, "history.back(); 0")
	b.seeCount("tbody tr", 50)
	b.until("the search box, which has the focus, is empty", `document.querySelector(".search input:focus").value == ""`)
}

func TestRowsStayPutUnderThePointer(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	leaving := c.holder("leaving", client.Exclusive("c"))
	c.holder("staying", client.Exclusive("d"))
	b.load(c.url, "locks")
	b.seeCount("tbody tr", 2)
	at := eval[[2]float64](b, `(box => [box.x + 5, box.y + 5])(document.querySelector("tbody tr:last-child").getBoundingClientRect())`)
	run(b, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, at[0], at[1]))

	c.holder("new", client.Exclusive("a"), client.Exclusive("b"))
	c.must(leaving.Close(t.Context()))
	b.see("tr.gone", "leaving")
	b.see(".changed", "The list has changed")
	b.see("tr:hover", "staying")
	b.photograph("held")

	run(b, chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, 5, 5))
	b.seeCount("tbody tr", 3)
	b.seeNo("tbody", "leaving")
}

func TestAnEmptyPageIsNotTakenForAnEmptyList(t *testing.T) {
	t.Parallel()
	b, c := openTab(t), startCluster(t, 1)
	p := startProxy(c)
	var claims []client.Claim
	for i := range 51 {
		claims = append(claims, client.Exclusive(fmt.Sprintf("job/%02d", i)))
	}
	worker := c.holder("worker", claims...)
	b.load(p.url, "locks")
	b.activate(".pager button:last-child")
	b.see("tbody", "job/50")
	c.must(worker.Unlock(t.Context(), "job/50"))
	b.see("main", "Nothing is left on this page")

	// Until the first page's answer comes, all that is known is that the second was empty.
	p.freeze(c, "locks")
	b.activate(".pager button:first-of-type")
	if shown := b.text("main"); strings.Contains(shown, "No locks") {
		t.Errorf("with 50 locks held, the page reads %s", shown)
	}
	p.mend()
	b.see("tbody", "job/00")
}
