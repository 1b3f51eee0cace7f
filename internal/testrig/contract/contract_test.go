//go:build unix

package contract

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/testrig/proctest"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

var binary = flag.String("lockd", "", "the lockd to run, in place of one built from this checkout")

const (
	appToken      = "the-token-of-the-application"
	operatorToken = "the-token-of-the-operator-too"
	// atOnce is how many scenarios run at a time. They mostly wait, so it is more than go test would allow.
	atOnce = 16
)

func TestMain(m *testing.M) {
	if os.Getenv(goAgentVariable) != "" {
		runGoAgent()
		return
	}
	m.Run()
}

// venue has the nodes of every scenario that leaves them running.
type venue struct {
	plain, secure *proctest.Cluster
	ca            string
}

func newVenue(t *testing.T) *venue {
	certificate, err := testenv.NewCertificate()
	testenv.Check(t, err)
	var args []string
	for flag, content := range map[string]string{
		"tls-cert": string(certificate.Cert), "tls-key": string(certificate.Key),
		"tokens-file": "app client " + appToken + "\noperator operator " + operatorToken + "\n",
	} {
		path := filepath.Join(t.TempDir(), flag)
		testenv.Check(t, os.WriteFile(path, []byte(content), 0o600))
		args = append(args, "--"+flag, path)
	}
	return &venue{
		plain:  startCluster(t),
		secure: proctest.Start(t, proctest.Options{Binary: *binary, Size: 1, Args: args, Token: operatorToken, TLS: certificate.Trust()}),
		ca:     string(certificate.Cert),
	}
}

func startCluster(t *testing.T) *proctest.Cluster {
	return proctest.Start(t, proctest.Options{Binary: *binary, Size: 3})
}

func TestContract(t *testing.T) {
	paths, err := filepath.Glob(Root + "/clients/contract/*.txt")
	testenv.Check(t, err)
	if len(paths) == 0 {
		t.Fatal("there are no scenarios")
	}
	v, turns := newVenue(t), make(chan struct{}, atOnce)
	var clients sync.WaitGroup
	defer clients.Wait()
	for _, c := range Clients {
		clients.Go(func() {
			t.Run(c.Name, func(t *testing.T) {
				agent := StartAgent(t, c.Command(t))
				var scenarios sync.WaitGroup
				defer scenarios.Wait()
				for _, path := range paths {
					scenarios.Go(func() {
						turns <- struct{}{}
						defer func() { <-turns }()
						t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
							text, err := os.ReadFile(path)
							testenv.Check(t, err, newPlay(t, v, c, agent).perform(string(text)))
						})
					})
				}
			})
		})
	}
}

func TestAFalseScenarioFails(t *testing.T) {
	cluster := proctest.Start(t, proctest.Options{Binary: *binary, Size: 1})
	agent := StartAgent(t, Clients[0].Command(t))
	for _, falsehood := range []string{
		"bob tries a",
		"bob locks b -> waits",
		"alice locks a -> granted higher",
		"alice checks -> session_gone",
		"alice asks who leads a -> ok bob",
		"key a is bob",
		"key a is free",
		"key a has team=red",
		"key a had 1 deadlock",
		"key a is suspected",
		"alice sings",
	} {
		p := newPlay(t, &venue{plain: cluster}, Clients[0], agent)
		testenv.Check(t, p.perform("alice opens\nalice locks a\nbob opens"))
		p.patience = 100 * time.Millisecond
		if p.perform(falsehood) == nil {
			t.Errorf("%q passed", falsehood)
		}
	}
}
