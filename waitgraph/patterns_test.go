package waitgraph

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lockorder"
)

// tally counts incidents by pattern, as the history does.
type tally struct {
	*Patterns
	counts map[string]int
	latest *wire.Incident
}

func newTally() *tally {
	return &tally{Patterns: NewPatterns(lockorder.NewBook()), counts: map[string]int{}}
}

// program is a party to a deadlock. Its site has a %d for the line, or is empty.
type program struct {
	name, site string
	line       int
}

func (s program) at(offset int) string {
	if s.site == "" {
		return ""
	}
	return fmt.Sprintf(s.site, s.line+offset)
}

// deadlock has one party take a and then b, and the other b and then a.
func (c *tally) deadlock(one, other program, a, b string) {
	c.latest = &wire.Incident{Length: 2, Cycle: []wire.Step{
		{Name: one.name, Key: b, Mode: "exclusive", Site: one.at(1), HeldSite: other.at(0)},
		{Name: other.name, Key: a, Mode: "exclusive", Site: other.at(1), HeldSite: one.at(0)},
	}}
	for _, merge := range c.Explain(c.latest) {
		c.counts[merge.Into] += c.counts[merge.From]
		delete(c.counts, merge.From)
	}
	c.counts[c.latest.Pattern]++
}

func (c *tally) want(t *testing.T, what string, patterns int) {
	t.Helper()
	if len(c.counts) != patterns {
		t.Errorf("%s: the patterns are %v, want %d; the last is: %s", what, c.counts, patterns, c.latest.Cause)
	}
}

var (
	pay    = program{site: "lock.go:5 lock\npay.go:%d Pay", line: 10}
	refund = program{site: "lock.go:5 lock\nrefund.go:%d Refund", line: 20}
	users  = strings.Fields("ann bob cy dee eve flo gus hal ida jo")
	fruit  = strings.Fields("apple pear plum fig lime kiwi date mango peach grape")
)

func TestOneBugIsOnePattern(t *testing.T) {
	for what, keys := range map[string]func(i int) (a, b string){
		"user names":    func(i int) (a, b string) { return "account/" + users[i], "ledger/" + users[i] },
		"two users":     func(i int) (a, b string) { return "account/" + users[i], "account/" + fruit[i] },
		"inner names":   func(i int) (a, b string) { return "user/" + users[i] + "/cart", "user/" + users[i] + "/wallet" },
		"leading names": func(i int) (a, b string) { return users[i] + ":cart", users[i] + ":wallet" },
		"bare words":    func(i int) (a, b string) { return users[i], fruit[i] },
		"slugs":         func(i int) (a, b string) { return "post/" + fruit[i] + strings.Repeat("-pie", i%3), "tag/" + fruit[i] },
		"files":         func(i int) (a, b string) { return "file/" + users[i] + strings.Repeat("/sub", i%3) + "/a.txt", "index" },
		"folders":       func(i int) (a, b string) { return "dir/" + users[i] + strings.Repeat("/"+fruit[i], 1+i%3), "index" },
		"SKUs": func(i int) (a, b string) {
			return fmt.Sprintf("stock:%s-%d-XL", strings.ToUpper(fruit[i]), i), "cart:7"
		},
		"bare words with a fixed one": func(i int) (a, b string) { return users[i], "ledger" },
		"four tenants":                func(i int) (a, b string) { return users[i%4] + "/cart/7", users[i%4] + "/stock/7" },
		"dotted names":                func(i int) (a, b string) { return "app/user/" + users[i] + strings.Repeat(".lee", i%2), "index" },
		"SKUs of a catalogue": func(i int) (a, b string) {
			return strings.ToUpper(fruit[i] + "-" + users[i]), strings.ToUpper(fruit[(i+1)%10] + "-" + users[(i+1)%10])
		},
		"SKUs, no prefix": func(i int) (a, b string) { return fmt.Sprintf("%s-%d", strings.ToUpper(fruit[i]), i), "cart:7" },
	} {
		for _, sides := range [][2]program{{pay, refund}, {}} {
			c := newTally()
			for i := range 10 {
				a, b := keys(i)
				c.deadlock(sides[0], sides[1], a, b)
			}
			c.want(t, fmt.Sprintf("%s at %q", what, sides[0].site), 1)
		}
	}
}

func TestOneLineMayLockFilesUnderAnyRoot(t *testing.T) {
	c := newTally()
	for i := range 10 {
		c.deadlock(pay, refund, users[i%3]+strings.Repeat("/sub", i%4)+"/"+fruit[i]+".go", "index")
	}
	c.want(t, "three roots", 1)
}

func TestTheNamesOfPodsAndUsersMakeNoPatterns(t *testing.T) {
	const letters = "bcdfghjklmnpqrstvwxz2456789bcdfghjklmnpqrstvwxz"
	pods, named := newTally(), newTally()
	for i := range 20 {
		suffix := "-" + letters[i/10:][:9] + "-" + letters[i:][:5]
		pods.deadlock(program{name: "pay" + suffix}, program{name: "refund" + suffix}, "account/1", "ledger/1")
		named.deadlock(program{name: "pay-" + users[i%10]}, program{name: "refund-" + fruit[i%10]}, "account/1", "ledger/1")
	}
	pods.want(t, "pods", 1)
	named.want(t, "users", 1)
}

func TestTwoBugsStayTwo(t *testing.T) {
	for _, sides := range [][2]program{{pay, refund}, {}} {
		c := newTally()
		for _, user := range users {
			for _, key := range []string{"decade/1", "facade/1", "s4/upload", "account/" + user, "order/" + user, "s3/upload"} {
				c.deadlock(sides[0], sides[1], key, "ledger/"+user)
			}
		}
		c.want(t, "keys", 6)
		if !strings.Contains(c.latest.Cause, "`s3/upload`") {
			t.Errorf("the cause is: %s", c.latest.Cause)
		}
	}
	c := newTally()
	for i, user := range users {
		c.deadlock(program{}, program{}, user, "ledger")
		c.deadlock(program{}, program{}, fmt.Sprintf("%s-%d", strings.ToUpper(fruit[i]), i), "stock")
		c.deadlock(program{}, program{}, "account-7", "ledger-7")
		c.deadlock(program{}, program{}, "order-7", "ledger-7")
	}
	c.want(t, "bare words beside fixed ones", 4)
	c = newTally()
	c.deadlock(pay, refund, "account/1", "ledger/1")
	c.deadlock(pay, program{site: "lock.go:5 lock\nrefund.go:%d Undo", line: 50}, "account/1", "ledger/1")
	c.want(t, "two functions of one file", 2)
}

func TestACountOutlivesShiftedLinesOtherCallersAndARestart(t *testing.T) {
	c := newTally()
	for i := range 5 {
		c.deadlock(pay, refund, users[i], fruit[i])
	}
	first := c.latest.Pattern
	stored, err := c.MarshalBinary()
	if err == nil {
		err = c.UnmarshalBinary(stored)
	}
	c.deadlock(program{site: pay.site + "\nweb.go:3 Handle", line: 17}, program{site: refund.site, line: 31}, users[5], fruit[5])
	if err != nil || c.counts[first] != 6 || !strings.Contains(c.latest.Cause, "`pay.go:18`") || !strings.Contains(c.latest.Cause, "`refund.go:32`") {
		t.Errorf("the counts are %v, and the cause is %s (%v)", c.counts, c.latest.Cause, err)
	}
}

func TestPatternsAreBounded(t *testing.T) {
	c := newTally()
	for i := range maxExamples + 50 {
		c.deadlock(pay, program{site: fmt.Sprintf("f.go:%%d F%d", i), line: 1}, "account/1", "ledger/1")
	}
	if len(c.known) != maxExamples {
		t.Errorf("%d patterns are kept", len(c.known))
	}
}
