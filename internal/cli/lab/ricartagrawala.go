package lab

const (
	stampedRequest = "request at"
	reply          = "reply"
)

// ricartAgrawala enters once every other process has replied to its request. It
// defers its own reply while it is inside, or has an earlier request.
type ricartAgrawala struct {
	port
	enter    func()
	clock    int // Lamport time
	stamp    int // of its own request; 0 while it has none
	awaited  int // replies; it is inside when it has a request and awaits none
	deferred []int
}

func (r *ricartAgrawala) request() {
	r.clock++
	r.stamp, r.awaited = r.clock, r.n-1
	r.sendRange(0, r.n, message{kind: stampedRequest, value: r.stamp})
}

func (r *ricartAgrawala) receive(from int, m message) {
	switch m.kind {
	case stampedRequest:
		r.clock = max(r.clock, m.value)
		earlier := r.stamp < m.value || r.stamp == m.value && r.id < from
		if r.stamp != 0 && (r.awaited == 0 || earlier) {
			r.deferred = append(r.deferred, from)
		} else {
			r.send(from, message{kind: reply})
		}
	case reply:
		r.awaited--
		if r.awaited == 0 {
			r.enter()
		}
	}
}

func (r *ricartAgrawala) exit() {
	for _, to := range r.deferred {
		r.send(to, message{kind: reply})
	}
	r.stamp, r.deferred = 0, nil
}

func startRicartAgrawala(s setting, enter func(node int)) mutex {
	return textbook{newNetwork(s, s.nodes, func(p port) process {
		return &ricartAgrawala{port: p, enter: func() { enter(p.id) }}
	})}
}
