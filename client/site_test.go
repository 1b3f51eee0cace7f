package client

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/lockd/lockd/api/wire"
)

func TestSitesHavePathsWithinTheirModules(t *testing.T) {
	const lockd = "github.com/lockd/lockd/client"
	builds := map[string]struct{ own, library, standard, client string }{
		"plain":     {"/src/my bank/", "/go/pkg/mod/corp.io/!locks.v2@v2.1.0/", "/usr/lib/go/src/", "/go/pkg/mod/" + lockd + "@v1.0.0"},
		"trimmed":   {"bank/", "corp.io/Locks.v2@v2.1.0/", "", lockd + "@v1.0.0"},
		"vendored":  {"/", "/vendor/corp.io/Locks.v2/", "/usr/lib/go/src/", "/vendor/" + lockd},
		"installed": {"/go/pkg/mod/bank@v0.3.0/", "/work/locks/", "/usr/lib/go/src/", "/work/lockd/client"},
		"windows":   {"C:/bank/", "C:/go/pkg/mod/corp.io/!locks.v2@v2.1.0/", "C:/Go/src/", "C:/lockd/client"},
	}
	for name, b := range builds {
		p := &program{module: "bank", mainPackage: "bank/cmd/teller", dependencies: []string{"corp.io/Locks.v2", lockd}, clientPackage: lockd, clientDir: b.client}
		lock := runtime.Frame{Function: lockd + ".(*Session).Lock", File: b.client + "/acquire.go", Line: 1}
		library := runtime.Frame{Function: "corp.io/Locks%2ev2.With", File: b.library + "with.go", Line: 2}
		pay := runtime.Frame{Function: "bank/ledger.(*Book).Pay", File: b.own + "ledger/pay.go", Line: 3}
		main := runtime.Frame{Function: "main.main", File: b.own + "cmd/teller/main.go", Line: 4}
		serve := runtime.Frame{Function: "net/http.HandlerFunc.ServeHTTP", File: b.standard + "net/http/server.go", Line: 5}
		inlined := runtime.Frame{Function: "main.main.Audit.func1", File: b.own + "ledger/audit.go", Line: 6}
		handler := runtime.Frame{Function: "main.main.(*Client).Handler.func2", File: b.client + "/http.go", Line: 7}
		test := runtime.Frame{Function: "bank/ledger_test.TestPay", File: b.own + "ledger/pay_test.go", Line: 8}
		for _, c := range []struct {
			stack     []runtime.Frame
			libraries []string
			want      string
		}{
			{[]runtime.Frame{lock, pay, serve, main}, nil, "ledger/pay.go:3 < cmd/teller/main.go:4"},
			{[]runtime.Frame{lock, library, library, library, pay}, nil, "corp.io/Locks.v2/with.go:2 < corp.io/Locks.v2/with.go:2 < ledger/pay.go:3"},
			{[]runtime.Frame{lock, library, pay}, []string{"corp.io/"}, "ledger/pay.go:3"},
			{[]runtime.Frame{lock, inlined, handler, pay}, nil, "ledger/audit.go:6 < ledger/pay.go:3"},
			{[]runtime.Frame{lock, pay, pay, pay, test, main}, nil, "ledger/pay.go:3 < ledger/pay.go:3 < ledger/pay.go:3 < ledger/pay_test.go:8"},
			{[]runtime.Frame{lock, serve}, nil, ""},
		} {
			if got := wire.BriefSite(p.site(c.stack, c.libraries)); got != c.want {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
	}
}

func TestAClosureHasOneNameWhereverItIsInlined(t *testing.T) {
	for _, c := range []struct{ closure, maker, want string }{
		{"main.main.Pay.func3", "bank/ledger.Pay", "bank/ledger.Pay.func1"},
		{"main.main.func1.Pay.1", "bank/ledger.Pay", "bank/ledger.Pay.func1"},
		{"main.run.(*Book).Pay.func2", "bank/ledger.(*Book).Pay", "bank/ledger.(*Book).Pay.func1"},
		{"main.run.Each[...].func2", "bank/ledger.Each[...]", "bank/ledger.Each[...].func1"},
		{"bank/ledger.Pay.func2.1", "bank/ledger.Pay", "bank/ledger.Pay.func2.1"},
		{"main.main.Pay.func3", "bank/ledger.Refund", "main.main.Pay.func3"},
	} {
		stack := []runtime.Frame{{Function: c.closure, File: "pay.go"}, {Function: c.maker, File: "pay.go"}}
		nameInlinedClosures(stack)
		if stack[0].Function != c.want {
			t.Errorf("%s is named %s, want %s", c.closure, stack[0].Function, c.want)
		}
	}
}

//go:noinline
func siteThroughWrapper() string { return CallerSite() }

func TestAStackIsReadOnceWhateverItsMark(t *testing.T) {
	var sites [2]string
	stacks := map[uint64]bool{}
	for m := mark(1); m < 200; m++ {
		m.spell(func() {
			stacks[stackHash()] = true
			sites[0] = siteThroughWrapper()
			sites[1] = siteThroughWrapper()
		})
	}
	first, second := wire.Frames(sites[0]), wire.Frames(sites[1])
	if len(stacks) != 1 || first[0] != second[0] || first[1].Line+1 != second[1].Line || !strings.HasSuffix(first[0].Function, ".siteThroughWrapper") {
		t.Fatalf("%d stacks, with the sites %q", len(stacks), sites)
	}
	if allocations := testing.AllocsPerRun(100, func() { siteThroughWrapper() }); allocations > 0 {
		t.Errorf("a known site takes %v allocations", allocations)
	}
}

func TestNumbersAreGivenAgainAtTheLimit(t *testing.T) {
	numbers, node := numbering{}, map[uint32]string{}
	for i := range 5 * wire.MaxTextNumber {
		site := fmt.Sprint("a.go:", i/2%1500+1)
		text, number := numbers.number(site)
		if text != "" {
			node[number] = text
		}
		if node[number] != site || number > wire.MaxTextNumber || i%2 == 1 && text != "" {
			t.Fatalf("%s is sent as %q and %d, which stands for %q", site, text, number, node[number])
		}
	}
}

// BenchmarkCallerSite has a stack as deep as that of a Do in an HTTP handler.
func BenchmarkCallerSite(b *testing.B) {
	var descend func(depth int)
	descend = func(depth int) {
		if depth > 0 {
			descend(depth - 1)
			return
		}
		for range b.N {
			CallerSite()
		}
	}
	mark(0o100).spell(func() { descend(16) })
}
