package history

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lockd/lockd/api/wire"
)

//go:generate go tool msgp -io=false -tests=false -unexported

// formatVersion is the first byte of an encoded history. The rest is a
// MessagePack map, so adding a field needs no new version.
const formatVersion = 1

// image is a history as it is stored. Every list is oldest first.
type image struct {
	Dropped  uint64
	Events   []wire.Event
	Patterns []wire.Pattern
	Cursors  []cursor

	LastDeadlock  wire.Instant
	LastStuck     wire.Instant
	LastSuspected wire.Instant
}

type cursor struct {
	Receiver string
	Event    uint64
}

// MarshalBinary encodes the history. Equal histories give equal bytes.
func (l *Log) MarshalBinary() ([]byte, error) {
	l.mu.RLock()
	stored := image{
		Dropped:  l.dropped(),
		Events:   slices.Clone(l.events),
		Patterns: l.patterns.recent.Values(),
		Cursors:  l.cursors(),

		LastDeadlock:  l.lastDeadlock,
		LastStuck:     l.lastStuck,
		LastSuspected: l.lastSuspected,
	}
	l.mu.RUnlock()
	return stored.MarshalMsg([]byte{formatVersion})
}

// UnmarshalBinary replaces the history with an encoded one, and wakes readers.
// After an error the history is as it was.
func (l *Log) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		return errors.New("the stored history is empty")
	}
	if data[0] != formatVersion {
		return fmt.Errorf("the stored history has format %d, and this lockd reads format %d: run the version that wrote it", data[0], formatVersion)
	}
	restored, err := decode(data[1:])
	if err != nil {
		return fmt.Errorf("the stored history is damaged: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.contents = restored
	l.announce()
	return nil
}

func decode(data []byte) (contents, error) {
	var stored image
	if _, err := stored.UnmarshalMsg(data); err != nil {
		return contents{}, err
	}
	restored := newContents()
	restored.lastID = stored.Dropped
	for _, event := range stored.Events {
		if event.ID != restored.lastID+1 || event.Data() == nil {
			return contents{}, fmt.Errorf("event %d is missing", restored.lastID+1)
		}
		restored.keep(event)
	}
	for _, total := range stored.Patterns {
		restored.patterns.put(total)
	}
	for _, c := range stored.Cursors {
		restored.delivered[c.Receiver] = c.Event
	}
	restored.lastDeadlock, restored.lastStuck, restored.lastSuspected = stored.LastDeadlock, stored.LastStuck, stored.LastSuspected
	return restored, nil
}
