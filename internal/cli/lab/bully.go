package lab

const (
	challenge   = "election"
	answer      = "answer"
	coordinator = "coordinator"
)

// bullyTimeout is how long an answer can take on the steady network. The
// algorithm takes silence for a crash, and that is its flaw.
const bullyTimeout = 3 * hop

// bully is the election of Garcia-Molina. A process challenges all with higher
// ids, and wins unless one of them answers and takes the election over.
type bully struct {
	port
	ballot
	electing bool
	answered bool
}

func (b *bully) begin() {
	b.electing, b.answered = true, false
	b.sendRange(b.id+1, b.n, message{kind: challenge})
	b.after(bullyTimeout, func() {
		if b.electing && !b.answered {
			b.note("leads")
			b.leader, b.electing = b.id, false
			b.sendRange(0, b.id, message{kind: coordinator})
		}
	})
	b.after(3*bullyTimeout, func() {
		if b.electing { // whoever answered has crashed since
			b.begin()
		}
	})
}

func (b *bully) receive(from int, m message) {
	switch m.kind {
	case challenge:
		b.send(from, message{kind: answer})
		if !b.electing {
			b.begin()
		}
	case answer:
		b.answered = true
	case coordinator:
		b.leader, b.electing = from, false
	}
}

func newBully(p port) process { return &bully{port: p, ballot: ballot{nobody}} }
