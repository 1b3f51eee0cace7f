package proctest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// exitWithin is how long a node has to exit after SIGTERM.
const exitWithin = 30 * time.Second

// Node is one `lockd serve`, running or not. Its fields take effect at the next
// Start. Call and URL may be used from any goroutine, the rest from one.
type Node struct {
	Name, Dir     string
	HTTP, Cluster string // the addresses that it listens on
	Advertise     string // where other nodes reach it, if not at Cluster
	Args          []string
	// Wrapper is a command that ends by executing its arguments, as nsenter does.
	Wrapper []string

	options *Options
	serve   []string // if set, replaces the command that the fields make
	process *os.Process
	exited  chan struct{}
	exit    error // set before exited is closed
}

// Command returns the command that Start runs.
func (n *Node) Command() *exec.Cmd {
	serve := n.serve
	if serve == nil {
		serve = slices.Concat([]string{
			n.options.Binary, "serve", "--name", n.Name, "--data-dir", n.Dir, "--http", n.HTTP, "--cluster", n.Cluster,
		}, n.options.Args, n.Args)
		if n.Advertise != "" {
			serve = append(serve, "--advertise", n.Advertise)
		}
	}
	args := slices.Concat(n.Wrapper, serve)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "LOCKD_") })
	cmd.Env = append(cmd.Env, "XDG_STATE_HOME="+n.options.Dir) // not the user's own
	cmd.SysProcAttr = DieWithParent()
	return cmd
}

// Start starts the process, and does not wait for it to be ready.
func (n *Node) Start() error {
	if n.Running() {
		return fmt.Errorf("%s is running already", n.Name)
	}
	log, err := os.OpenFile(n.Dir+".log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := n.Command()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	n.process, n.exited = cmd.Process, make(chan struct{})
	go func() {
		n.exit = cmd.Wait()
		close(n.exited)
	}()
	return nil
}

// Running reports whether the process exists. A frozen one does.
func (n *Node) Running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return n.process != nil
	}
}

// Crashed returns an error if the process ended without being told to.
func (n *Node) Crashed() error {
	if n.process != nil && !n.Running() {
		return errors.Join(fmt.Errorf("%s exited by itself", n.Name), n.exit)
	}
	return nil
}

// PID returns the id of the running process.
func (n *Node) PID() int { return n.process.Pid }

// Kill ends the nodes with SIGKILL, all at once, and waits until they are gone.
// It fails if one had crashed.
func Kill(nodes ...*Node) error {
	var errs []error
	for _, n := range nodes {
		if errs = append(errs, n.Crashed()); n.Running() {
			errs = append(errs, n.process.Kill())
		}
	}
	for _, n := range nodes {
		if n.process != nil {
			<-n.exited
			n.process = nil
		}
	}
	return errors.Join(errs...)
}

// Stop sends the nodes SIGTERM, all at once, and fails unless each exits with 0.
func Stop(nodes ...*Node) error {
	for _, n := range nodes {
		n.awaitListening()
	}
	errs := []error{signal(syscall.SIGTERM, nodes)}
	for _, n := range nodes {
		select {
		case <-n.exited:
			if n.process = nil; n.exit != nil {
				errs = append(errs, fmt.Errorf("%s after SIGTERM: %w", n.Name, n.exit))
			}
		case <-time.After(exitWithin):
			errs = append(errs, fmt.Errorf("%s still ran %v after SIGTERM", n.Name, exitWithin), Kill(n))
		}
	}
	return errors.Join(errs...)
}

// awaitListening waits out the first moments of a process, in which it has no
// handler for a signal yet.
func (n *Node) awaitListening() {
	ctx, cancel := context.WithTimeout(context.Background(), exitWithin)
	defer cancel()
	for ctx.Err() == nil && n.Running() && n.Call(ctx, http.MethodGet, "/healthz", nil, nil) != nil {
		time.Sleep(10 * time.Millisecond)
	}
}

// Restart starts each of the nodes, which are down.
func Restart(nodes ...*Node) error {
	var errs []error
	for _, n := range nodes {
		errs = append(errs, n.Start())
	}
	return errors.Join(errs...)
}

func signal(sig os.Signal, nodes []*Node) error {
	for _, n := range nodes {
		if !n.Running() {
			return fmt.Errorf("%s is not running", n.Name)
		}
		if err := n.process.Signal(sig); err != nil {
			return err
		}
	}
	return nil
}

// Log returns all that the node has printed, over all its starts.
func (n *Node) Log() string {
	text, _ := os.ReadFile(n.Dir + ".log") // there is none before the first start
	return string(text)
}

// URL returns where the node's API is.
func (n *Node) URL() string {
	if n.options.TLS != nil {
		return "https://" + n.HTTP
	}
	return "http://" + n.HTTP
}

// Call makes one REST call. Body and answer may be nil. A refusal is a *wire.Problem.
func (n *Node) Call(ctx context.Context, method, path string, body, answer any) error {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, n.URL()+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	if n.options.Token != "" {
		request.Header.Set("Authorization", "Bearer "+n.options.Token)
	}
	response, err := n.options.http.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if data, err = io.ReadAll(response.Body); err != nil {
		return err
	}
	if response.StatusCode >= http.StatusBadRequest {
		problem := &wire.Problem{}
		if json.Unmarshal(data, problem) != nil {
			return fmt.Errorf("%s: %.200s", response.Status, data)
		}
		return problem
	}
	if answer == nil {
		return nil
	}
	return json.Unmarshal(data, answer)
}

// Code returns the code of the problem in err, or "".
func Code(err error) wire.Code {
	if problem, ok := errors.AsType[*wire.Problem](err); ok {
		return problem.Code
	}
	return ""
}
