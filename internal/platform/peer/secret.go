package peer

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/memberlist"
)

// MinSecretLength is the length of the shortest cluster secret. Anyone who can
// reach the port can test guesses offline, so a password will not do.
const MinSecretLength = 16

var errWrongSecret = errors.New("the cluster secrets differ: give both nodes the same one")

// NewSecret returns a random cluster secret of 256 bits.
func NewSecret() string {
	var secret [32]byte
	_, _ = rand.Read(secret[:]) // never fails
	return hex.EncodeToString(secret[:])
}

// keys are what HKDF derives from the secrets: an Ed25519 key for TLS and an
// AES key for gossip from each. Holding a secret is thus holding a private key,
// and each side pins the public keys of the secrets that it accepts.
type keys struct {
	tls    *tls.Config
	gossip *memberlist.Keyring
}

func deriveKeys(secrets []string) (keys, error) {
	if len(secrets) == 0 {
		return keys{}, nil
	}
	var signers []ed25519.PrivateKey
	var ciphers [][]byte
	for i, secret := range secrets {
		secret = strings.TrimSpace(strings.TrimPrefix(secret, "\ufeff"))
		if len(secret) < MinSecretLength {
			return keys{}, fmt.Errorf("cluster secret %d is shorter than %d characters: make one with `lockd keygen`", i+1, MinSecretLength)
		}
		seed, errSeed := hkdf.Key(sha256.New, []byte(secret), nil, "lockd cluster tls v1", ed25519.SeedSize)
		cipher, errCipher := hkdf.Key(sha256.New, []byte(secret), nil, "lockd cluster gossip v1", 32)
		if err := errors.Join(errSeed, errCipher); err != nil {
			return keys{}, err
		}
		signers, ciphers = append(signers, ed25519.NewKeyFromSeed(seed)), append(ciphers, cipher)
	}
	config, errTLS := pinnedTLS(signers)
	ring, errRing := memberlist.NewKeyring(ciphers, ciphers[0])
	return keys{config, ring}, errors.Join(errTLS, errRing)
}

// pinnedTLS serves both ends of a connection. It presents the first key.
func pinnedTLS(signers []ed25519.PrivateKey) (*tls.Config, error) {
	template := &x509.Certificate{}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, signers[0].Public(), signers[0])
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: signers[0]}},
		ClientAuth:   tls.RequireAnyClientCert,
		// There is no chain, name or date to verify: the key itself is pinned.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			presented, _ := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
			if !slices.ContainsFunc(signers, func(key ed25519.PrivateKey) bool { return presented.Equal(key.Public()) }) {
				return errWrongSecret
			}
			return nil
		},
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}, nil
}
