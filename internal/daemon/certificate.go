package daemon

import (
	"crypto/tls"
	"fmt"
)

// readCertificate returns the certificate that the files now hold, or nil if
// the node speaks plain HTTP.
func (c *Config) readCertificate() (*tls.Certificate, error) {
	if c.TLSCert == "" && c.TLSKey == "" {
		return nil, nil
	}
	certificate, err := tls.LoadX509KeyPair(c.TLSCert, c.TLSKey)
	if err != nil {
		return nil, fmt.Errorf("reading the certificate %q and its key %q: %w", c.TLSCert, c.TLSKey, err)
	}
	return &certificate, nil
}

// tlsConfig serves whichever certificate was read last.
func (d *Daemon) tlsConfig() *tls.Config {
	if d.certificate.Load() == nil {
		return nil
	}
	return &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return d.certificate.Load(), nil },
	}
}
