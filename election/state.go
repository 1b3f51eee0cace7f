package election

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/lockd/lockd/api/wire"
)

// The first byte of a log entry says whose it is.
const (
	machineEntry byte = iota + 1
	removalEntry
)

const snapshotFormat = 1

// state is what Raft replicates: the caller's machine, and the nodes that were
// removed and must not be added back.
type state struct {
	machine Machine
	changed *signal

	mu      sync.Mutex
	removed []wire.NodeID
	// committed is the last configuration that this process saw committed.
	committed raft.Configuration
}

var _ raft.ConfigurationStore = (*state)(nil)

func (s *state) Apply(entry *raft.Log) any {
	switch kind, body := entry.Data[0], entry.Data[1:]; kind {
	case machineEntry:
		return s.machine.Apply(body)
	case removalEntry:
		if id, removed := wire.NodeID(binary.BigEndian.Uint32(body)), s.removals(); !slices.Contains(removed, id) {
			s.setRemovals(append(removed, id))
		}
		return nil
	default:
		panic(fmt.Sprintf("election: log entry %d is of unknown kind %d", entry.Index, kind))
	}
}

func (s *state) StoreConfiguration(_ uint64, configuration raft.Configuration) {
	s.mu.Lock()
	s.committed = configuration
	s.mu.Unlock()
	s.changed.raise()
}

// isCommitted reports whether id is in the last committed configuration.
func (s *state) isCommitted(id wire.NodeID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.committed.Servers, func(server raft.Server) bool { return server.ID == serverID(id) })
}

func (s *state) removals() []wire.NodeID {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.removed)
}

func (s *state) setRemovals(removed []wire.NodeID) {
	s.mu.Lock()
	s.removed = removed
	s.mu.Unlock()
	s.changed.raise()
}

// Snapshot writes the format, the removed ids ending in 0, and the machine.
func (s *state) Snapshot() (raft.FSMSnapshot, error) {
	head := []byte{snapshotFormat}
	for _, id := range append(s.removals(), 0) {
		head = binary.BigEndian.AppendUint32(head, uint32(id))
	}
	body, err := s.machine.MarshalBinary()
	return snapshot(append(head, body...)), err
}

func (s *state) Restore(source io.ReadCloser) error {
	data, err := io.ReadAll(source)
	if err != nil {
		return err
	}
	if len(data) == 0 || data[0] != snapshotFormat {
		return errors.New("the Raft snapshot has an unknown format: run the version of lockd that wrote it")
	}
	var removed []wire.NodeID
	for data = data[1:]; len(data) >= 4; data = data[4:] {
		id := wire.NodeID(binary.BigEndian.Uint32(data))
		if id == 0 {
			s.StoreConfiguration(0, raft.Configuration{}) // the snapshot's is newer
			s.setRemovals(removed)
			return s.machine.UnmarshalBinary(data[4:])
		}
		removed = append(removed, id)
	}
	return errors.New("the Raft snapshot is cut short")
}

type snapshot []byte

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if _, err := sink.Write(s); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
