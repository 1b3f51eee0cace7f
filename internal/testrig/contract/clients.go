package contract

import (
	"os"
	"os/exec"
	"testing"

	"github.com/lockd/lockd/internal/testrig/nodejs"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// Root is the repository's root, from this package's directory.
const Root = "../../.."

// goAgentVariable makes the test binary be the Go client's agent.
const goAgentVariable = "LOCKD_CONTRACT_AGENT"

// Client is one of the clients that keep the contract.
type Client struct {
	Name string
	// Command returns what starts its agent, or skips the test if a program is missing.
	Command func(t testing.TB) *exec.Cmd
}

// Clients are all of them.
var Clients = []Client{
	{"go", goAgent},
	{"python-threads", pythonAgent("threads")},
	{"python-asyncio", pythonAgent("asyncio")},
	{"typescript", typeScriptAgent},
}

func goAgent(testing.TB) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), goAgentVariable+"=1")
	return cmd
}

func typeScriptAgent(t testing.TB) *exec.Cmd {
	c := nodejs.Need(t)
	return exec.Command(c.Node, c.Script("agent.js"))
}

func pythonAgent(kind string) func(testing.TB) *exec.Cmd {
	return func(t testing.TB) *exec.Cmd {
		cmd := exec.Command(testenv.Python(t, "httpx", "uvicorn"), Root+"/clients/python/tests/agent.py", kind)
		cmd.Env = append(os.Environ(), "PYTHONPATH="+Root+"/clients/python/src")
		return cmd
	}
}
