package lockorder

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// cluster is two homes that take turns, and their book.
type cluster struct {
	homes   [2]*Notebook
	book    *Book
	now     wire.Instant
	runs    int
	batches int
}

func newCluster() *cluster {
	return &cluster{homes: [2]*Notebook{NewNotebook(1), NewNotebook(2)}, book: NewBook(), now: wire.Instant(time.Hour)}
}

type anyone struct{}

func (anyone) Identify() (name, program string) { return "", "" }

// run has a session take some locks in turn. Each is a key, with "r:" before it for a
// reader. Unless file is empty, they are taken on its lines 1, 2 and so on.
func (c *cluster) run(file string, keys ...string) {
	var holds []Lock
	c.runs++
	for i, key := range keys {
		l := Lock{Key: key, Mode: wire.Exclusive}
		if shared, reads := strings.CutPrefix(key, "r:"); reads {
			l = Lock{Key: shared, Mode: wire.Shared}
		}
		if file != "" {
			l.Site = file + ":" + strconv.Itoa(i+1)
		}
		c.homes[c.runs%2].Note(holds, []Lock{l}, anyone{}, c.now)
		holds = append(holds, l)
	}
}

// play runs sessions of the form "file: key key", each a second after the last.
func (c *cluster) play(sessions ...string) *cluster {
	for _, session := range sessions {
		file, keys, _ := strings.Cut(session, ": ")
		c.run(file, strings.Fields(keys)...)
		c.pass(time.Second)
	}
	return c
}

// pass moves the clock, and delivers what is due.
func (c *cluster) pass(d time.Duration) {
	c.now = c.now.Add(wire.Duration(d))
	for _, home := range c.homes {
		for batch := home.Next(c.now); batch != nil; batch = home.Next(c.now) {
			c.book.Record(batch)
			home.Sent()
			c.batches++
		}
	}
}

func (c *cluster) inversions() []wire.Inversion {
	for _, home := range c.homes {
		home.Flush()
	}
	c.pass(0)
	return c.book.Inversions()
}

func TestWhatIsAnInversion(t *testing.T) {
	for name, test := range map[string]struct {
		want     int
		sessions []string
	}{
		"opposite orders":          {1, []string{"a: account/1 ledger/1", "b: ledger/2 account/2"}},
		"plain words":              {1, []string{"a: account/ann ledger/ann", "b: ledger/bob account/bob"}},
		"unrelated plain words":    {1, append(each("a: app/user/% app/shop/%s", users), "b: app/shop/zen app/user/kim")},
		"words beside ids":         {1, []string{"a: account/ann ledger/7", "b: ledger/8 account/bob"}},
		"fixed names, in order":    {0, []string{"a: job/backup db", "b: db job/report"}},
		"fixed names, crossed":     {0, []string{"a: job/backup db/main", "b: db/replica job/report", "c: db/main job/report", "d: job/report db/replica2"}},
		"fixed names, both ways":   {1, []string{"a: job/backup job/report", "b: job/report job/backup"}},
		"fixed names, in a ring":   {1, []string{"a: job/backup job/report", "b: job/report db", "c: db job/mail", "d: job/mail job/backup"}},
		"fixed names around ids":   {0, []string{"a: app:config app:user:7", "b: app:user:8 app:audit", "c: app.config app.cart.7", "d: app.cart.8 app.audit"}},
		"a fixed name among ids":   {0, []string{"a: user/index cart/7", "b: cart/8 user/8", "c: user/audit x"}},
		"fixed files":              {0, []string{"a: etc/app.yaml db", "b: db etc/routes.yaml"}},
		"many files":               {1, append(each("a: src/%/main.go index", users), "b: index src/a/b/c.txt")},
		"a few users":              {1, append(each("a: account/% index", users[:3]), each("b: index account/%", users[:3])...)},
		"a rare path of one user":  {1, append(each("a: account/% index", users), "b: index account/kim")},
		"a rare path of a tenant":  {1, append(each("a: %:account:1 %:ledger:1", users), "b: zen:ledger:2 zen:account:2")},
		"bare words, in order":     {0, append(each("a: % db/1", users), each("b: db/2 %s", users)...)},
		"bare ids, in order":       {0, []string{"a: 1001 config", "b: config 7002"}},
		"bare words, both ways":    {1, append(each("a: % db/1", users), each("b: db/2 %", users)...)},
		"bare ids, in a ring":      {1, []string{"a: 2 db/1", "b: db/2 1", "c: 1 2"}},
		"parent, then child":       {0, each("a: org/% org/%/team/%s org/%/team/%s/doc/7 audit", users)},
		"fixed keys":               {1, []string{"a: cache index", "b: index cache"}},
		"many occurrences":         {1, []string{"a: account/ann ledger/ann", "b: ledger/ann account/ann", "a: account/bob ledger/bob", "b: ledger/cy account/cy", "c: ledger/7 account/7"}},
		"two faults":               {2, []string{"a: account/1 ledger/1", "b: ledger/2 account/2", "c: decade/1 facade/1", "d: facade/2 decade/2"}},
		"a ring of three":          {1, []string{"a: ant/1 bee/1", "b: bee/2 cat/2", "c: cat/3 ant/3"}},
		"a key in between":         {1, []string{"b: cat/3 ant/3", "a: ant/1 bee/2 cat/4", "a: ant/5 bee/6 cat/7"}},
		"one order":                {0, []string{"a: ant/1 bee/1", "b: bee/2 cat/2", "c: ant/3 cat/3"}},
		"a gate":                   {0, []string{"a: gate account/1 ledger/1", "b: gate ledger/2 account/2"}},
		"a gate on one side":       {1, []string{"a: gate account/1 ledger/1", "b: ledger/2 account/2"}},
		"a gate that is left out":  {1, []string{": gate account/1 ledger/1", ": gate ledger/2 account/2", ": ledger/3 account/3"}},
		"a shared gate":            {1, []string{"a: r:gate account/1 ledger/1", "b: r:gate ledger/2 account/2"}},
		"two gates":                {1, []string{"a: gate/1 account/1 ledger/1", "b: gate/2 ledger/1 account/1"}},
		"a gate for each id":       {0, []string{"a: order/1 items/1 bill/1", "b: order/2 bill/2 items/2", "a: order/3 items/3 bill/3", "b: order/4 bill/4 items/4"}},
		"a gate on two of three":   {0, []string{"a: gate ant/1 bee/1", "b: gate bee/2 cat/2", "c: cat/3 ant/3"}},
		"readers":                  {0, []string{"a: r:account/1 r:ledger/1", "b: r:ledger/2 r:account/2"}},
		"readers of one key":       {0, []string{"a: account/1 r:ledger/1", "b: r:ledger/2 account/2"}},
		"a reader and a writer":    {1, []string{"a: r:account/1 r:ledger/1", "b: ledger/2 account/2"}},
		"one kind, sorted":         {0, []string{"a: account/1 account/2", "a: account/2 account/10", "b: account/1 account/10"}},
		"one kind, in some order":  {0, []string{"a: account/5 account/2", "a: account/2 account/9", "b: account/5 account/9"}},
		"one kind, both ways":      {1, []string{"a: account/1 account/2", "a: account/2 account/1", "a: account/4 account/3", "a: account/3 account/4"}},
		"one kind, in a ring":      {1, []string{"a: fork/1 fork/2", "a: fork/2 fork/3", "a: fork/3 fork/4", "a: fork/4 fork/1"}},
		"one kind, behind a gate":  {0, []string{"a: bank account/1 account/2", "a: bank account/2 account/1"}},
		"words, both ways":         {1, []string{"a: user/ann user/bob", "a: user/bob user/ann", "a: user/cy user/dee", "a: user/dee user/cy"}},
		"paths of any depth":       {0, []string{": fs/1/2 fs/3", ": fs/3 fs/4/5"}},
		"two kinds, sorted by ids": {0, []string{"a: account/1 ledger/1 account/2 ledger/2", "a: account/5 ledger/5 account/7 ledger/7"}},
	} {
		for _, sites := range []bool{true, false} {
			sessions := slices.Clone(test.sessions)
			for i := 0; !sites && i < len(sessions); i++ {
				sessions[i] = sessions[i][strings.Index(sessions[i], ":"):]
			}
			if got := newCluster().play(sessions...).inversions(); len(got) != test.want {
				t.Errorf("%s (sites: %v): %d inversions, want %d: %+v", name, sites, len(got), test.want, got)
			}
		}
	}
}

func TestAnyNumberOfLinesMayEachTakeAFixedName(t *testing.T) {
	c := newCluster()
	for _, name := range users {
		c.play(name+"-early.go: job/"+name+" db", name+"-late.go: db job/"+name+"s")
	}
	if got := c.inversions(); len(got) != 0 {
		t.Errorf("false alarms: %+v", got)
	}
	got := c.play("odd.go: db job/bob", "other.go: db job/cy").inversions()
	if len(got) != 2 || !strings.Contains(got[1].Summary, "takes `job/bob` then `db`") {
		t.Errorf("two faults made %+v", got)
	}
}

func TestManyFixedNamesHideNoFaultButManyFaultsOnBareWordsAreOne(t *testing.T) {
	c := newCluster().play(each(": % %s", users)...).play(each(": %x %y", users)...)
	if got := c.play(": anns ann", ": boby bobx").inversions(); len(got) != 2 {
		t.Errorf("two faults made %+v", got)
	}
	if got := c.play(each(": %s %", users)...).inversions(); len(got) != 1 {
		t.Errorf("ten occurrences made %+v", got)
	}
}

func TestTheCureIsTheOrderThatMostCodeFollows(t *testing.T) {
	often := func(session string) []string { return slices.Repeat([]string{session}, 10) }
	for want, sessions := range map[string][]string{
		"`shop/*` before `cart/*`, which 2 places in the code follow. Change `odd.go:2`, which takes `shop/*` while it holds `cart/*`.": append(
			often("odd.go: cart/1 shop/1"), "a.go: shop/2 cart/2", "b.go: shop/3 cart/3"),
		"`shop/*` before `cart/*`, which is the usual one. Change `odd.go:2`":            append([]string{"odd.go: cart/1 shop/1"}, often("a.go: shop/2 cart/2")...),
		"`shop/*` before `cart/*`. Change `new.go:2`":                                    {"old.go: shop/2 cart/2", "new.go: cart/1 shop/1"},
		"`shop/ann` before `cart`, which 2 places in the code follow. Change `odd.go:2`": {"odd.go: cart shop/ann", "a.go: shop/bob cart", "b.go: shop/ann cart"},
		"`cart/9` before `cart/10`. Change `odd.go:2`":                                   {"odd.go: cart/10 cart/9", "a.go: cart/9 cart/10"},
		"`ant/*` before `bee/*` before `cat/*`. Change `c.go:2`":                         {"a.go: ant/1 bee/1", "b.go: bee/2 cat/2", "c.go: cat/3 ant/3"},
	} {
		if got := newCluster().play(sessions...).inversions(); len(got) != 1 || !strings.Contains(got[0].Cure, want) {
			t.Errorf("want the cure %s, got %+v", want, got)
		}
	}
}

func TestADismissalLastsUntilOtherCodeDeparts(t *testing.T) {
	c := newCluster().play("pay.go: account/1 ledger/1", "refund.go: ledger/2 account/2")
	c.homes[0].Dismiss(1)
	if got := c.play("refund.go: ledger/3 account/3", "refund.go: x/1 ledger/4 account/5", "fee.go: account/1 ledger/1").inversions(); len(got) != 0 {
		t.Fatalf("it came back: %+v", got)
	}
	if got := c.play("undo.go: ledger/3 account/3").inversions(); len(got) != 1 || got[0].ID != "i2" || got[0].Sides[1].Line != "undo.go:2" {
		t.Fatalf("want one for the new code, got %+v", got)
	}
}

func TestAKnownNoteCostsNoAllocationAndNoBatch(t *testing.T) {
	c := newCluster().play("a: account/ann ledger/ann", "a: account/bob ledger/bob", "a: account/cy ledger/cy", "a: account/dee ledger/dee")
	holds, asked := []Lock{{"account/eve", wire.Exclusive, "a:1"}}, []Lock{{"ledger/eve", wire.Exclusive, "a:2"}}
	note := func() { c.homes[0].Note(holds, asked, anyone{}, c.now) }
	if allocations := testing.AllocsPerRun(100, note); allocations > 0 {
		t.Errorf("it allocates %v times", allocations)
	}
	c.batches = 0
	for range 6000 {
		note()
		c.pass(100 * time.Millisecond)
	}
	if c.batches > 20 {
		t.Errorf("ten minutes of it took %d batches, to carry its count", c.batches)
	}
}

// word returns a different plain word for each number.
func word(n int) string {
	return strings.Map(func(r rune) rune { return 'k' + r - '0' }, strconv.Itoa(n))
}

// floods each run one session that is unlike all before it.
var floods = map[string]func(c *cluster, i int){
	"ids":   func(c *cluster, i int) { c.run("a", "ant/"+strconv.Itoa(i), "bee/"+strconv.Itoa(i)) },
	"words": func(c *cluster, i int) { c.run("", "ant/"+word(i), "bee/"+word(i)) },
	"pairs": func(c *cluster, i int) { c.run("a", "ant/"+strconv.Itoa(i), "ant/"+strconv.Itoa(i+1)) },
	"bare":  func(c *cluster, i int) { c.run("a", word(i), "bee/1") },
	"kinds": func(c *cluster, i int) { c.run("", word(i)+"/1", word(i)+"x/1") },
	"sites": func(c *cluster, i int) { c.run(word(i), "ant/1", "bee/1") },
}

func TestAFloodIsBoundedAndBlindsNobody(t *testing.T) {
	for name, flood := range floods {
		c := newCluster()
		for i := range 40_000 {
			flood(c, i)
			if i%1000 == 0 {
				c.pass(time.Second)
			}
		}
		c.pass(time.Second)
		if len(c.book.notes) > maxNotes || len(c.homes[0].known) > maxNotes || len(c.homes[0].quotas) > maxNotes {
			t.Errorf("%s: the book has %d notes, and a notebook %d", name, len(c.book.notes), len(c.homes[0].known))
		}
		if got := c.play(": cat/1 dog/1", ": dog/2 cat/2", "a: ant/8 ant/3", "a: ant/3 ant/8").inversions(); len(got) < 2 {
			t.Errorf("%s: afterwards the inversions are %+v", name, got)
		}
	}
}

func TestOldNotesAreForgotten(t *testing.T) {
	c := newCluster().play("a: account/1 ledger/1")
	c.pass(noteLifetime.Std())
	if got := c.play("c: ant/1 bee/1", "b: ledger/2 account/2").inversions(); len(got) != 0 {
		t.Errorf("code that has not run for a month made %+v", got)
	}
}

// Sessions each take two of some keys, under some gates. There must be an inversion just if
// some of them, tried by brute force, can all wait for each other.
func TestInversionsAgreeWithBruteForce(t *testing.T) {
	type session struct{ gates, held, asked, heldMode, mode int }
	names, modes := strings.Fields("ant bee cat dog eel"), []string{"", "", "r:"}
	found := 0
	for seed := range uint64(1500) {
		rng, c := rand.New(rand.NewPCG(seed, 1)), newCluster()
		var all []session
		for i := range 2 + rng.IntN(5) {
			keys := rng.Perm(len(names))
			s := session{rng.IntN(4) & rng.IntN(4), keys[0], keys[1], rng.IntN(3), rng.IntN(3)}
			all = append(all, s)
			c.play(fmt.Sprintf("f%s: %s %s %s", word(i), []string{"", "ga", "gb", "ga gb"}[s.gates], modes[s.heldMode]+names[s.held], modes[s.mode]+names[s.asked]))
		}
		waits := func(a, b session) bool { return a.asked == b.held && a.mode+b.heldMode < 4 }
		var closes func(first, last session, gates, keys int) bool
		closes = func(first, last session, gates, keys int) bool {
			return waits(last, first) || slices.ContainsFunc(all, func(s session) bool {
				return waits(last, s) && s.gates&gates == 0 && keys&(1<<s.held) == 0 && closes(first, s, gates|s.gates, keys|1<<s.held)
			})
		}
		want := slices.ContainsFunc(all, func(s session) bool { return closes(s, s, s.gates, 1<<s.held) })
		if got := c.inversions(); want != (len(got) > 0) {
			t.Fatalf("seed %d: %+v can deadlock: %v; got %+v", seed, all, want, got)
		}
		found += min(1, len(c.book.Open()))
	}
	if found < 200 || found > 1300 {
		t.Errorf("%d of the seeds can deadlock", found)
	}
}

func TestAStoredBookGoesOnLikeTheOriginal(t *testing.T) {
	encode := func(b *Book) []byte {
		data, err := b.MarshalBinary()
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	forms := strings.Fields("account/% ledger/% % user/%/cart app/%/7 app/shop/% r:index")
	for seed := range uint64(6) {
		rng, c := rand.New(rand.NewPCG(seed, 2)), newCluster()
		key := func() string { return each(forms[rng.IntN(len(forms))], users)[rng.IntN(len(users))] }
		restored := NewBook()
		for i := range 40 {
			c.run([]string{"", "a", "b", "c"}[rng.IntN(4)], key(), key(), key())
			home := c.homes[c.runs%2]
			home.Dismiss(rng.Uint64N(40))
			if i%7 == 0 {
				if err := restored.UnmarshalBinary(encode(c.book)); err != nil {
					t.Fatal(err)
				}
			}
			batch := home.Next(c.now)
			restored.Record(batch)
			restored.Record(batch) // a repeat changes nothing
			c.pass(time.Second)
			if !bytes.Equal(encode(restored), encode(c.book)) {
				t.Fatalf("seed %d: the books differ after batch %d", seed, i)
			}
		}
	}
}
