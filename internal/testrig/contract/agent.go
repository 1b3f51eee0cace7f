package contract

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Command is one line to an agent.
type Command struct {
	Actor string `json:"actor"`
	Op    string `json:"op"`

	Client string   `json:"client,omitempty"`
	Addrs  []string `json:"addrs,omitempty"`
	Token  string   `json:"token,omitempty"`
	CA     string   `json:"ca,omitempty"`
	// ServerName is the name to verify in a certificate, if not the address's.
	ServerName string `json:"server_name,omitempty"`
	GiveUpMS   int64  `json:"give_up_ms,omitempty"`

	Name              string            `json:"name,omitempty"`
	TTLMS             int64             `json:"ttl_ms,omitempty"`
	Priority          int64             `json:"priority,omitempty"`
	Labels            map[string]string `json:"labels,omitempty"`
	Parent            string            `json:"parent,omitempty"`
	ReleaseOnDeadlock bool              `json:"release_on_deadlock,omitempty"`
	Durable           bool              `json:"durable,omitempty"`
	AtLeastMS         int64             `json:"at_least_ms,omitempty"`
	AtMostMS          int64             `json:"at_most_ms,omitempty"`

	Claims   []wire.Claim `json:"claims,omitempty"`
	WaitMS   int64        `json:"wait_ms,omitempty"`
	Keys     []string     `json:"keys,omitempty"`
	Key      string       `json:"key,omitempty"`
	Count    int          `json:"count,omitempty"`
	Actors   []string     `json:"actors,omitempty"`
	Detached bool         `json:"detached,omitempty"`
	URL      string       `json:"url,omitempty"`
}

// Reply is one line from an agent.
type Reply struct {
	Actor  string     `json:"actor"`
	Result string     `json:"result"`
	Fence  wire.Fence `json:"fence,omitempty"`
	Value  string     `json:"value,omitempty"`
	Detail string     `json:"detail,omitempty"`
	Final  bool       `json:"final,omitempty"`

	Incident string `json:"incident,omitempty"` // the id of the deadlock that it lost
	Victim   string `json:"victim,omitempty"`
	// DeadlineMS is the Unix time until which its session's locks can be counted on.
	DeadlineMS int64 `json:"deadline_ms,omitempty"`
}

// Agent is a running agent. Goroutines share it.
type Agent struct {
	Process *os.Process

	exited chan struct{}

	mu       sync.Mutex
	commands *json.Encoder
	replies  map[string]chan Reply // by actor
}

// StartAgent runs cmd until the test ends. If the test fails, it logs the agent's stderr.
func StartAgent(t testing.TB, cmd *exec.Cmd) *Agent {
	t.Helper()
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	stderr, errLog := os.Create(filepath.Join(t.TempDir(), "stderr"))
	testenv.Check(t, errIn, errOut, errLog)
	defer stderr.Close()
	cmd.Stderr, cmd.SysProcAttr = stderr, proctest.DieWithParent()
	testenv.Check(t, cmd.Start())

	a := &Agent{Process: cmd.Process, exited: make(chan struct{}), commands: json.NewEncoder(stdin), replies: map[string]chan Reply{}}
	go func() {
		defer close(a.exited)
		for lines := json.NewDecoder(stdout); ; {
			var reply Reply
			if lines.Decode(&reply) != nil {
				return
			}
			a.repliesOf(reply.Actor) <- reply
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it may have ended already
		_ = cmd.Wait()
		if printed, _ := os.ReadFile(stderr.Name()); t.Failed() && len(printed) > 0 {
			t.Logf("the agent printed:\n%s", printed[max(0, len(printed)-8000):])
		}
	})
	return a
}

func (a *Agent) repliesOf(actor string) chan Reply {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.replies[actor] == nil {
		a.replies[actor] = make(chan Reply, 64)
	}
	return a.replies[actor]
}

// Send sends a command. If the agent has exited, Next says so.
func (a *Agent) Send(command Command) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.commands.Encode(command)
}

// Next waits for an actor's next reply.
func (a *Agent) Next(actor string, within time.Duration) (Reply, error) {
	select {
	case reply := <-a.repliesOf(actor):
		return reply, nil
	case <-a.exited:
		return Reply{}, fmt.Errorf("the agent exited before %s replied", actor)
	case <-time.After(within):
		return Reply{}, fmt.Errorf("%s did not reply within %v", actor, within)
	}
}

// HasReplied reports whether Next would return at once.
func (a *Agent) HasReplied(actor string) bool { return len(a.repliesOf(actor)) > 0 }
