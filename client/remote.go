package client

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"os"
	"path/filepath"
	"strings"
)

// CallHeader is the HTTP header, or gRPC metadata, that carries a Call's ID.
const CallHeader = "Lockd-Call"

// CallBaggage is the member of W3C baggage that carries a Call's UncertainID.
const CallBaggage = "lockd-call"

const callIDBytes = 16

// callLibraries stand between a program and the adapter that begins its call.
var callLibraries = []string{"google.golang.org/grpc", "go.opentelemetry.io/"}

// programName names the sessions that the client opens of its own accord.
var programName = func() string {
	if len(os.Args) == 0 {
		return ""
	}
	return strings.ToValidUTF8(filepath.Base(os.Args[0]), "")
}()

func newCallID() string {
	var random [callIDBytes]byte
	var text [2 * callIDBytes]byte
	if _, err := rand.Read(random[:]); err != nil {
		panic("lockd: the system gives no random numbers: " + err.Error())
	}
	hex.Encode(text[:], random[:])
	return string(text[:])
}

func isCallID(text string) bool {
	return len(text) == 2*callIDBytes && strings.Trim(text, "0123456789abcdef") == ""
}

// Call is a call to another service, at the caller's end. With Serve at the other,
// it is what Transport and Handler are made of, and adapts lockd to other protocols.
// The methods of a nil Call do nothing.
type Call struct {
	work   *work
	ctx    context.Context // as BeginCall was given it
	cancel context.CancelCauseFunc
	made   callContext
	// uncertain means that nobody tells when the caller is blocked in it.
	uncertain bool

	// The lock of the client's waits guards the rest.
	wait    wait
	waiting bool
	over    bool
}

// callContext is the context that a call is made with.
type callContext struct {
	context.Context
	id string
}

type callKey string

// Value answers HasCall.
func (c *callContext) Value(key any) any {
	if id, asked := key.(callKey); asked && string(id) == c.id {
		return true
	}
	return c.Context.Value(key)
}

// String keeps the id out of a printed context.
func (c *callContext) String() string { return "lockd.Context" }

// HasCall reports whether ctx comes from the BeginCall that gave that id. An adapter
// that finds an id in an outgoing request can so tell whether another adapter put it
// there, or it was copied from an incoming request and must not be passed on.
func HasCall(ctx context.Context, id string) bool { return ctx.Value(callKey(id)) != nil }

// BeginCall notes that the caller is about to wait for another service. What is a
// few words for incidents, such as "POST billing/charge". Make the call with the
// returned context, which ends if the caller becomes a victim, send ID with it,
// and call End. The Call is nil if ctx carries no work.
//
// On the goroutine of the work in ctx, or under Await, the wait is certain and can
// cost a victim. So Pause the call for any time in which that goroutine runs on.
func BeginCall(ctx context.Context, what string) (context.Context, *Call) {
	return beginCall(ctx, what, "")
}

// BeginUncertainCall is BeginCall for an adapter that cannot tell when the caller is
// blocked. A deadlock through the call is only ever suspected.
func BeginUncertainCall(ctx context.Context, what string) (context.Context, *Call) {
	ctx, c := prepareCall(ctx, what, "")
	if c != nil {
		c.uncertain = true
		c.resume(&reachOfCall)
	}
	return ctx, c
}

func beginCall(ctx context.Context, what, id string) (context.Context, *Call) {
	ctx, c := prepareCall(ctx, what, id)
	c.resume(&reachOfCall)
	return ctx, c
}

// prepareCall draws an id, unless it is given one.
func prepareCall(ctx context.Context, what, id string) (context.Context, *Call) {
	w := workIn(ctx)
	if w == nil {
		return ctx, nil
	}
	if id == "" {
		id = newCallID()
	}
	c := &Call{work: w, ctx: ctx, made: callContext{id: id}}
	c.made.Context, c.cancel = context.WithCancelCause(ctx)
	c.wait = wait{id: id, what: what, site: CallerSite(callLibraries...), cancel: c.cancel, call: c.made.Context}
	return &c.made, c
}

// Describe replaces what the call was begun with, in waits that lockd is yet to be told of.
func (c *Call) Describe(what string) {
	if c == nil {
		return
	}
	waits := &c.work.client.waits
	waits.mu.Lock()
	defer waits.mu.Unlock()
	c.wait.what = what
}

// ID returns the id for the callee to serve: 32 hexadecimal digits. Until End, whoever
// has it can make the caller a victim, so send it to the callee alone.
func (c *Call) ID() string {
	if c == nil {
		return ""
	}
	return c.wait.id
}

// UncertainID returns a second id, for carriers that pass it on to work that the
// caller may not be waiting for. A deadlock through it is only ever suspected.
func (c *Call) UncertainID() string {
	if c == nil || c.uncertain {
		return c.ID()
	}
	waits := &c.work.client.waits
	waits.mu.Lock()
	defer waits.mu.Unlock()
	if c.wait.uncertainID == "" {
		c.wait.uncertainID = newCallID()
		if c.wait.withdraw != nil { // it has been declared without
			waits.end(&c.wait)
			waits.begin(&c.wait)
		}
	}
	return c.wait.uncertainID
}

// Resume notes that the calling goroutine waits again, as for a stream's next message.
func (c *Call) Resume() { c.resume(&reachOfResume) }

func (c *Call) resume(r *reach) {
	if c == nil {
		return
	}
	var g *group
	owner := c.work.here(r)
	if owner == nil {
		owner = c.work.client.strays.claimCaller()
		if owner != nil {
			owner.unclaim() // its connections keep it while it is blocked
		}
	}
	if owner == nil {
		owner, g = c.work, c.work.groupOf(c.ctx)
	}
	waits := &c.work.client.waits
	waits.mu.Lock()
	defer waits.mu.Unlock()
	if c.waiting || c.over {
		return
	}
	c.waiting = true
	c.wait.owner, c.wait.certain, c.wait.group = owner, g == nil, g
	if c.uncertain {
		c.wait.certain, c.wait.group = false, nil
	}
	waits.begin(&c.wait)
}

// Pause notes that the call goes on, but that nobody waits for it.
func (c *Call) Pause() { c.stopWaiting(false) }

// End notes that the call is over or given up, and ends its context. Calling it again is harmless.
func (c *Call) End() {
	if c != nil {
		c.stopWaiting(true)
		c.cancel(nil)
	}
}

func (c *Call) stopWaiting(over bool) {
	if c == nil {
		return
	}
	waits := &c.work.client.waits
	waits.mu.Lock()
	defer waits.mu.Unlock()
	c.waiting, c.over = false, c.over || over
	waits.end(&c.wait)
}

// Serve calls handle as the work of the call with that id. A Do on this goroutine,
// with the context that handle is given, is then what the caller waits for. Anything
// but a Call's id counts as none, so it may come straight from a stranger. Without one,
// handle is still work, which can hold connections and wait for calls of its own.
func Serve(ctx context.Context, c *Client, id string, handle func(context.Context)) {
	if !isCallID(id) {
		id = ""
	}
	if id == "" && workIn(ctx) != nil {
		handle(ctx)
		return
	}
	w := &work{Context: ctx, place: place{client: c, serves: id}}
	w.run(func() { handle(w) })
}

// BeginServing is Serve for an adapter that has no function to wrap. The work is
// what this goroutine does until end is called, from any goroutine. It takes a stack
// trace, as does each Do and call under it, so it is some microseconds slower.
func BeginServing(ctx context.Context, c *Client, id string) (_ context.Context, end func()) {
	if !isCallID(id) {
		return ctx, func() {}
	}
	w := &work{Context: ctx, place: place{client: c, serves: id}, goroutine: goroutineID()}
	return w, func() { w.ended.Store(true) }
}
