package wire

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple Calls Answers Notice
//msgp:limit arrays:10000

// The client stream is a WebSocket whose binary messages are MessagePack: Calls
// from the client, and Answers from the node. The node speaks first.
const (
	StreamPath     = "/v1/stream"
	StreamProtocol = "lockd.v2"
	// MaxFrameBytes and MaxFrameCalls bound one message from a client. A node's
	// message has at most MaxFrameCalls answers.
	MaxFrameBytes = 2 << 20
	MaxFrameCalls = 4096
	// MaxTextNumber bounds the sites and processes that one connection has numbered.
	MaxTextNumber = 1024
)

// Calls is one message from a client.
type Calls struct {
	Calls []Call
}

// Answers is one message from a node. It may have neither answers nor notices,
// and then tells only the origin.
type Answers struct {
	// Origin is the one to put in the ids of new sessions; 0 while the node
	// knows no active view.
	Origin  Origin
	Answers []Answer
	Notices []Notice
}

// Notice tells a client something that it did not ask for. A client skips a
// notice whose kind it does not know.
type Notice struct {
	Kind NoticeKind
	Role Role // of a NoticeRole
}

// NoticeKind says what a Notice tells.
type NoticeKind uint32

const (
	// NoticeLeaving tells that the node has begun to shut down. It serves until it
	// closes the connection, but a client that knows another node should go there.
	NoticeLeaving NoticeKind = iota + 1
	// NoticeRole tells the node's Role, until the next such notice.
	NoticeRole
)

// Role is a node's part in the active view.
type Role uint32

const (
	// RoleAside is that of a node that serves in no view just now.
	RoleAside Role = iota
	// RoleMember is that of any other node but one.
	RoleMember
	// RolePreferred is that of the member that grants a key soonest, and at which its
	// rivals should meet. Any node still serves any call.
	RolePreferred
)
