package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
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
	flags.StringVar(&c.caCert, "ca-cert", "", "a PEM `FILE` of the authorities to trust for https")
	return c
}

// endpoint is a connection whose flags have been checked and files read.
type endpoint struct {
	addrs []string // at least one; each has a scheme, and no final slash
	token string
	tls   *tls.Config // nil trusts the system's authorities
}

func (c *connection) endpoint() (endpoint, error) {
	e := endpoint{token: strings.TrimSpace(c.token)}
	addrs := c.addrs
	if len(addrs) == 0 {
		addrs = []string{defaultHTTP}
	}
	for _, addr := range addrs {
		base, err := nodeURL(addr)
		if err != nil {
			return e, usagef("--addr: %w", err)
		}
		e.addrs = append(e.addrs, base)
	}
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

// nodeURL reads the address of a node's API. Without a scheme it means http.
func nodeURL(addr string) (string, error) {
	if strings.Contains(addr, "@") {
		return "", fmt.Errorf("an address cannot hold a user or password: use --token")
	}
	full := addr
	if !strings.Contains(addr, "://") {
		full = "http://" + addr
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.RawQuery != "" || u.Fragment != "" || u.Scheme != "http" && u.Scheme != "https" {
		return "", fmt.Errorf("%.80q is not the address of a node, such as http://%s", addr, defaultHTTP)
	}
	return strings.TrimRight(u.String(), "/"), nil
}
