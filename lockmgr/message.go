package lockmgr

import "github.com/lockd/lockd/api/wire"

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Message

// MessageKind tells the messages of the protocol apart.
type MessageKind uint8

// The messages.
const (
	Request     MessageKind = iota + 1 // asks for a peer's permission; sent again, replaces the first
	Reply                              // gives it
	Busy                               // refuses it to a try
	Cancel                             // withdraws a request
	Inquire                            // asks who holds the keys of a request that has been given up
	Holders                            // tells it
	AskBuckets                         // the preferred node asks for every bucket
	GiveBuckets                        // answers that
)

func (k MessageKind) String() string {
	return [...]string{"none", "request", "reply", "busy", "cancel", "inquire", "holders", "ask buckets", "give buckets"}[k]
}

// Message goes between two members of one view.
type Message struct {
	Kind MessageKind
	ID   uint64 // the request's, on its home

	// Of a Request. An Inquire has only its Claims.
	Time    int64 // of the ticket, whose node is the sender
	Claims  []wire.Claim
	Try     bool
	Holding bool // some session may be waiting for this one, so its wait can close a cycle

	// Of a Reply: the permits that the sender holds, for each permit claim in
	// order. Empty if it holds none.
	Permits []uint32

	// Of a Busy, and of Holders: some of the sender's sessions that are in the way.
	Holders []wire.Holder

	// Of a GiveBuckets: a bit for each bucket.
	Buckets []byte
}
