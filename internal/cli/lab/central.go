package lab

const (
	request = "request"
	grant   = "grant"
	release = "release"
)

// centralServer owns the one token, and lends it in the order in which requests
// arrive.
type centralServer struct {
	port
	queue []int // the holder, and then those who wait
}

func (s *centralServer) receive(from int, m message) {
	switch m.kind {
	case request:
		s.queue = append(s.queue, from)
		if len(s.queue) == 1 {
			s.send(from, message{kind: grant})
		}
	case release:
		s.queue = s.queue[1:]
		if len(s.queue) > 0 {
			s.send(s.queue[0], message{kind: grant})
		}
	}
}

// centralClient asks the server, which is the last process.
type centralClient struct {
	port
	enter func()
}

func (c *centralClient) request()             { c.send(c.n-1, message{kind: request}) }
func (c *centralClient) receive(int, message) { c.enter() }
func (c *centralClient) exit()                { c.send(c.n-1, message{kind: release}) }

func startCentral(s setting, enter func(node int)) mutex {
	return textbook{newNetwork(s, s.nodes+1, func(p port) process {
		if p.id == s.nodes {
			return &centralServer{port: p}
		}
		return &centralClient{p, func() { enter(p.id) }}
	})}
}
