package lab

const token = "token"

// ringMember passes the token to its neighbour, but keeps it for one entry if it
// wants one.
type ringMember struct {
	port
	enter  func()
	wanted bool
}

func (r *ringMember) request() { r.wanted = true }

func (r *ringMember) receive(int, message) {
	if r.wanted {
		r.enter()
	} else {
		r.exit()
	}
}

func (r *ringMember) exit() {
	r.wanted = false
	r.send(r.next(), message{kind: token})
}

func startTokenRing(s setting, enter func(node int)) mutex {
	ring := textbook{newNetwork(s, s.nodes, func(p port) process {
		return &ringMember{port: p, enter: func() { enter(p.id) }}
	})}
	ring.exit(s.nodes - 1) // which puts the token on its way to process 0
	return ring
}
