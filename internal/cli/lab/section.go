package lab

import (
	"strconv"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/sim/check"
	"github.com/lockd/lockd/internal/sim/sched"
)

// mutex is a running algorithm for mutual exclusion, with one user on each node.
type mutex interface {
	request(node int)
	exit(node int)
	// carry runs arrive at one node, behind all that another has sent it.
	carry(from, to int, arrive func())
	crash(process int)
	size() int // in processes, which may be more than the nodes
	messages() int
	clock() *sched.Scheduler
}

// startMutex starts an algorithm, which calls enter when it lets a node in.
type startMutex func(s setting, enter func(node int)) mutex

// contender is a process that wants the critical section.
type contender interface {
	request()
	exit()
}

// textbook is a mutex made of contenders.
type textbook struct{ *network }

func (t textbook) request(node int)        { t.processes[node].(contender).request() }
func (t textbook) exit(node int)           { t.processes[node].(contender).exit() }
func (t textbook) size() int               { return len(t.processes) }
func (t textbook) messages() int           { return t.sent }
func (t textbook) clock() *sched.Scheduler { return t.Scheduler }

// timeInside is how long a user remains in the critical section.
const timeInside = 3 * hop

// section is the users of a mutex, and the checkers' record of what they saw.
type section struct {
	*sched.Scheduler
	mutex    mutex
	diagram  *diagram
	users    []user
	holds    []*check.Hold
	requests []*check.Request
	causes   [][2]*check.Request // pairs of which the first happened before the second
	exits    int
	onExit   func(node int)
}

type user struct {
	request *check.Request // nil while it neither waits nor is inside
	hold    *check.Hold
	crashed bool
}

func newSection(s setting, start startMutex) *section {
	c := &section{diagram: s.diagram, users: make([]user, s.nodes), onExit: func(int) {}}
	c.mutex = start(s, c.enter)
	c.Scheduler = c.mutex.clock()
	return c
}

// ask makes a node's user ask for the section, unless it has or cannot.
func (c *section) ask(node int) *check.Request {
	u := &c.users[node]
	if u.request != nil || u.crashed {
		return nil
	}
	u.request = check.NewRequest(strconv.Itoa(node), []wire.Claim{{Key: "section", Mode: wire.Exclusive}}, c.Now())
	c.requests = append(c.requests, u.request)
	c.diagram.note(node, "asks")
	c.mutex.request(node)
	return u.request
}

func (c *section) enter(node int) {
	u := &c.users[node]
	u.request.Granted, u.request.Left = c.Now(), c.Now()
	u.hold = &check.Hold{Holder: u.request.Asker, Claim: u.request.Claims[0], From: c.Now(), To: c.Now() + timeInside}
	c.holds = append(c.holds, u.hold)
	c.diagram.note(node, "enters")
	c.After(timeInside, func() {
		if !u.crashed {
			u.request = nil
			c.exits++
			c.diagram.note(node, "leaves")
			c.mutex.exit(node)
			c.onExit(node)
		}
	})
}

// crash stops a process, and with it the user on that node. Its request and hold
// end there.
func (c *section) crash(process int) {
	c.mutex.crash(process)
	if process >= len(c.users) {
		return
	}
	u := &c.users[process]
	u.crashed = true
	if u.request != nil {
		u.request.Left = min(u.request.Left, c.Now())
	}
	if u.hold != nil {
		u.hold.To = min(u.hold.To, c.Now())
	}
}

// patience is how long a request may wait before it counts as stalled. It is
// several times the lease of lockd's users.
const patience = 5 * time.Second

// visit lets one user in and out.
func (c *section) visit(node int) {
	c.ask(node)
	c.Until(patience, func() bool { return c.users[node].request == nil })
}
