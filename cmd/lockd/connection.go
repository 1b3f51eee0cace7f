package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/client"
)

const defaultHTTP = "127.0.0.1:7400"

// connection holds the flags by which a command finds a cluster.
type connection struct {
	addrs     []string
	token     string
	tokenFile string
	caCert    string
}

// connectionFlags adds --addr, --token, --token-file and --ca-cert to a command.
func connectionFlags(cmd *cobra.Command) *connection {
	c := new(connection)
	flags := cmd.Flags()
	listVar(flags, &c.addrs, "addr", "the `URL` of a node, or several with commas (default http://"+defaultHTTP+")")
	flags.StringVar(&c.token, "token", "", "the `SECRET` of an API token; LOCKD_TOKEN keeps it out of ps")
	flags.StringVar(&c.tokenFile, "token-file", "", "a `FILE` that holds that secret")
	alternatives(flags, "token", "token-file")
	flags.StringVar(&c.caCert, "ca-cert", "", "a PEM `FILE` of the authorities to trust for https")
	return c
}

// endpoint is a connection whose flags have been checked and files read.
type endpoint struct {
	addrs []string // as typed; the client reads them
	token string
	tls   *tls.Config // nil trusts the system's authorities
}

func (c *connection) endpoint() (endpoint, error) {
	e := endpoint{addrs: c.addrs, token: strings.TrimSpace(c.token)}
	if e.token == "" && c.tokenFile != "" {
		text, err := readText(c.tokenFile)
		if err != nil {
			return e, usagef("--token-file: %w", err)
		}
		e.token = strings.TrimSpace(text)
	}
	if len(strings.Fields(e.token)) > 1 {
		return e, usagef("the token has several words: give only the secret, which is the last word of its line in the tokens file")
	}
	if c.caCert != "" {
		pem, err := readText(c.caCert)
		if err != nil {
			return e, usagef("--ca-cert: %w", err)
		}
		e.tls = &tls.Config{RootCAs: x509.NewCertPool()}
		if !e.tls.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return e, usagef("--ca-cert: %s holds no certificate in PEM form", c.caCert)
		}
	}
	return e, nil
}

// client makes a client of the cluster, which the caller closes.
func (c *connection) client() (*client.Client, error) {
	e, err := c.endpoint()
	if err != nil {
		return nil, err
	}
	return client.New(client.Config{Addrs: e.addrs, Token: e.token, TLS: e.tls})
}

// action is the work of a command that talks to a cluster.
type action func(ctx context.Context, c *client.Client, args []string) error

// withClient adds the connection flags to cmd, and makes do its work.
func withClient(cmd *cobra.Command, do action) *cobra.Command {
	return connectionFlags(cmd).bind(cmd, do)
}

func (c *connection) bind(cmd *cobra.Command, do action) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, err := c.client()
		if err != nil {
			return err
		}
		defer cluster.Close()
		return do(cmd.Context(), cluster, args)
	}
	return cmd
}

// environment returns the variables that lead a child to the same cluster, from
// any directory. A token that came from a file stays in it.
func (c *connection) environment(cluster *client.Client) []string {
	env := []string{envName("addr") + "=" + strings.Join(cluster.Addrs(), ",")}
	if c.token != "" || c.tokenFile != "" {
		env = append(env, envName("token")+"="+c.token)
	}
	for flag, path := range map[string]string{"token-file": c.tokenFile, "ca-cert": c.caCert} {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			env = append(env, envName(flag)+"="+absolute)
		}
	}
	return env
}
