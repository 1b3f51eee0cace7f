package election

import (
	"errors"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
)

// marker is the path of an empty file outside the data directory, or "" for
// none. The file says that the node at an address was a member of a cluster with
// other voters, and it outlasts a wipe.
type marker string

func markerFor(dir string, addr netip.AddrPort) marker {
	if dir == "" {
		return ""
	}
	return marker(filepath.Join(dir, strings.NewReplacer(":", "_", "[", "", "]", "").Replace(addr.String())))
}

func (m marker) isSet() bool {
	_, err := os.Stat(string(m))
	return err == nil
}

func (m marker) set(on bool) error {
	switch {
	case m == "" || m.isSet() == on:
		return nil
	case on:
		return errors.Join(os.MkdirAll(filepath.Dir(string(m)), 0o700), os.WriteFile(string(m), nil, 0o600))
	}
	return os.Remove(string(m))
}
