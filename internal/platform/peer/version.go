package peer

import "fmt"

// preambleVersion is the one number that is sent in the clear. It says how the
// handshake itself is laid out, and stays as it is when the protocol grows.
const preambleVersion = 2

// versions is a range of versions of the peer protocol. Two nodes use the
// highest that both speak, so a release that keeps its predecessor's version in
// its range can be rolled out one node at a time.
type versions struct {
	Min int `json:"min"`
	Max int `json:"max"`
}

// spoken is the range of this release.
var spoken = versions{Min: 2, Max: 2}

// common returns the highest version in both ranges.
func (v versions) common(other versions) (int, error) {
	highest := min(v.Max, other.Max)
	if highest < max(v.Min, other.Min) {
		return 0, v.mismatch(other)
	}
	return highest, nil
}

func (v versions) mismatch(other versions) error {
	return refusal{fmt.Errorf("it speaks cluster protocol %v and this node speaks %v, so they cannot run together: "+
		"stop every node, upgrade them all, and start them again; data and sessions are kept", other, v)}
}

func (v versions) String() string {
	if v.Min == v.Max {
		return fmt.Sprint(v.Max)
	}
	return fmt.Sprintf("%d to %d", v.Min, v.Max)
}

// Version returns the version of the peer protocol that the link's ends agreed on.
func (l *Link) Version() int { return l.conn.version }
