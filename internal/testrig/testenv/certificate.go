package testenv

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// Certificate is a self-signed certificate for 127.0.0.1 and its key, in PEM.
type Certificate struct{ Cert, Key []byte }

// NewCertificate makes one that lasts a day.
func NewCertificate() (Certificate, error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return Certificate{}, err
	}
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(24 * time.Hour)}
	cert, errCert := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, errKey := x509.MarshalPKCS8PrivateKey(private)
	return Certificate{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}, errors.Join(errCert, errKey)
}

// Trust returns a client's configuration that trusts c and no other.
func (c Certificate) Trust() *tls.Config {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.Cert)
	return &tls.Config{RootCAs: roots}
}
