package lab

const (
	candidate = "candidate"
	elected   = "elected"
)

// ringVoter is the election of Chang and Roberts. The highest id seen so far
// travels round the ring, and the process that meets its own has won.
type ringVoter struct {
	port
	ballot
	participant bool
}

func (r *ringVoter) begin() {
	r.participant = true
	r.send(r.next(), message{kind: candidate, value: r.id})
}

func (r *ringVoter) receive(_ int, m message) {
	switch {
	case m.kind == elected:
		r.leader, r.participant = m.value, false
		if m.value != r.id {
			r.send(r.next(), m)
		}
	case m.value > r.id:
		r.participant = true
		r.send(r.next(), m)
	case m.value == r.id:
		r.note("leads")
		r.send(r.next(), message{kind: elected, value: r.id})
	case !r.participant:
		r.begin()
	}
}

func newRingVoter(p port) process { return &ringVoter{port: p, ballot: ballot{nobody}} }
