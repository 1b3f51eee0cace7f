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
	// Describe lists the sessions in a suspected deadlock that only sources name.
	// Their names, priorities and ages are unknown, so their homes should put them in
	// Report.Parties of the next cuts. Until then they count as youngest.
	Describe []wire.SessionID `msg:"Strangers"`
}

// WaitRef names a session's wait by its Wait.ID.
type WaitRef struct {
	Session wire.SessionID
	Wait    uint64
}

// Verdict is one deadlock and the waits to end for it. With neither Wait nor
// Cancels, no wait of the deadlock can be ended, and it is only reported.
type Verdict struct {
	// Incident lacks only its ID.
	Incident wire.Incident
	// Session is the victim, or zero if the victim is no session.
	Session wire.SessionID
	// Wait is the victim's Wait.ID, or 0 if it waits only outside lockd.
	Wait    uint64
	Cancels []Cancel
	// Fingerprint is equal for verdicts on the very same waits, so that a
	// deadlock that nobody can break is reported once.
	Fingerprint uint64
}

// Cancel names an outside wait that its source must end.
type Cancel struct {
	Source string
	ID     string
}
