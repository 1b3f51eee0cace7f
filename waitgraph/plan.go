package waitgraph

import "github.com/lockd/lockd/api/wire"

//go:generate go tool msgp -io=false -tests=false

// Plan is what must be done about one cut.
type Plan struct {
	Verdicts []Verdict
	Moves    []WaitRef // to the front of their queues
	Stuck    []wire.Stuck
	// Again asks for another round without waiting for a trigger.
	Again bool
	// Tangled tells of a deadlock that needs a move, which must wait for a holder
	// outside it. That holder's release begins no wait, and so triggers no round.
	Tangled bool
	// Describe lists the sessions that wait in a source and not in lockd.
	// Their values and their callers are unknown, so their homes should put them in
	// Report.Parties of the next cuts. Until then they count as youngest.
	Describe []wire.SessionID `msg:"Strangers"`
	// Confirm lists the declared waits that a deadlock needs. The orders of this
	// round take them to their homes, even if there is no verdict or move.
	Confirm []Confirmation
}

// Confirmation asks a home for proof that a declared wait is still going on.
//
// The home answers the wait's poll with success: at once, or if none is open, as
// soon as the next arrives. When a poll arrives after that answer, the home sets
// Await.Affirmed to Stamp and asks for a round. A poll that arrived before the answer
// proves nothing, since it may have been sent before the cut. Of several stamps
// that have not been answered for, the home keeps the last to arrive.
type Confirmation struct {
	Session wire.SessionID
	Wait    uint64 // Await.ID
	Stamp   uint64 // never 0; it has no order
}

// WaitRef names a session's wait by its Wait.ID or Await.ID.
type WaitRef struct {
	Session wire.SessionID
	Wait    uint64
}

// Verdict is one deadlock and the waits to end for it. A victim's descendants
// are aborted with it.
type Verdict struct {
	// Incident lacks only its ID.
	Incident wire.Incident
	// Session is the victim, or zero if the victim is no session.
	Session wire.SessionID
	// Wait is the victim's Wait.ID, or 0 if the cycle needs no request of its own.
	Wait    uint64
	Cancels []Cancel
	// Fingerprint is equal for verdicts on the very same waits, so that a
	// deadlock that nobody can break is reported once.
	Fingerprint uint64
	// Below takes the place of Wait when the cycle leaves the victim's family by a
	// descendant's request, or by a declared wait of the victim or a descendant.
	// The home aborts the victim only if every one of these is still going on, and
	// its session is still the victim or a descendant of it. A declared wait must
	// also still be certain.
	Below []WaitRef
}

// Unbreakable reports whether the verdict ends no wait, so that the deadlock is only reported.
func (v *Verdict) Unbreakable() bool { return v.Wait == 0 && len(v.Below) == 0 && len(v.Cancels) == 0 }

// Cancel names an outside wait that its source must end.
type Cancel struct {
	Source string
	ID     string
}
