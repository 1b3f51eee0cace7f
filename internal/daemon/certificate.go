package daemon

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/lib/sleep"
)

// certificatePeriod is how often the certificate's files are read. Unlike a watch,
// that follows whatever symlinks a mounted secret swaps.
const certificatePeriod = time.Second

// certificate is what the API serves, and the files that it comes from.
type certificate struct {
	certFile, keyFile string
	first             pemPair
	current           atomic.Pointer[tls.Certificate]
}

// pemPair is what the two files held at one time.
type pemPair struct{ chain, key, unreadable string }

// openCertificate returns nil if the node speaks plain HTTP.
func openCertificate(certFile, keyFile string) (*certificate, error) {
	if certFile == "" && keyFile == "" {
		return nil, nil
	}
	c := &certificate{certFile: certFile, keyFile: keyFile}
	c.first = c.read()
	return c, c.use(c.first)
}

func (c *certificate) read() pemPair {
	chain, errChain := os.ReadFile(c.certFile)
	key, errKey := os.ReadFile(c.keyFile)
	if err := errors.Join(errChain, errKey); err != nil {
		return pemPair{unreadable: err.Error()}
	}
	return pemPair{chain: string(chain), key: string(key)}
}

// use serves a pair from now on, unless it is faulty.
func (c *certificate) use(pair pemPair) error {
	parsed, err := pair.parse()
	if err != nil {
		return fmt.Errorf("reading the certificate %q and its key %q: %w", c.certFile, c.keyFile, err)
	}
	c.current.Store(&parsed)
	return nil
}

func (p pemPair) parse() (tls.Certificate, error) {
	if p.unreadable != "" {
		return tls.Certificate{}, errors.New(p.unreadable)
	}
	// Package tls would serve a chain that is cut short after its first certificate.
	block, rest := pem.Decode([]byte(p.chain))
	for block != nil {
		block, rest = pem.Decode(rest)
	}
	if bytes.Contains(rest, []byte("-----BEGIN")) {
		return tls.Certificate{}, errors.New("the chain ends in the middle of a certificate")
	}
	return tls.X509KeyPair([]byte(p.chain), []byte(p.key))
}

// follow takes up a renewed pair once it has stayed the same for a period, and so is
// not still being written.
func (c *certificate) follow(ctx context.Context, log *slog.Logger) {
	tried, last := c.first, c.first
	for sleep.For(ctx, certificatePeriod) {
		pair := c.read()
		if pair == last && pair != tried {
			tried = pair
			if err := c.use(pair); err != nil {
				log.Error("keeping the old certificate", "err", err)
			} else {
				log.Info("serving a renewed certificate", "file", c.certFile)
			}
		}
		last = pair
	}
}

func (c *certificate) tlsConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return c.current.Load(), nil },
	}
}
