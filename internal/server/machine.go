package server

import (
	"fmt"
	"sync"

	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/core/ledger"
)

// machine is Raft's state machine: the ledger, and the history that it feeds.
type machine struct {
	history *history.Log

	mu    sync.Mutex
	state ledger.State
}

func newMachine() *machine { return &machine{history: history.New()} }

func (m *machine) current() ledger.State {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *machine) Apply(data []byte) any {
	var e entry
	if _, err := e.UnmarshalMsg(data); err != nil || e.Format > storedFormat {
		// Skipping it would leave this node's ledger different from the others'.
		panic(fmt.Sprintf("server: a Raft entry of format %d cannot be read: %v", e.Format, err))
	}
	if e.Receiver != "" {
		m.history.SetDelivered(e.Receiver, e.Delivered)
		return nil
	}
	state, events := m.current().Apply(e.Command)
	for _, event := range events {
		m.history.Append(event)
	}
	m.set(state)
	return nil
}

func (m *machine) set(state ledger.State) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
}

func (m *machine) MarshalBinary() ([]byte, error) {
	events, err := m.history.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return (&image{Format: storedFormat, State: m.current(), History: events}).MarshalMsg(nil)
}

func (m *machine) UnmarshalBinary(data []byte) error {
	var saved image
	if _, err := saved.UnmarshalMsg(data); err != nil {
		return err
	}
	if saved.Format > storedFormat {
		return fmt.Errorf("the Raft snapshot has format %d, and this release reads up to %d", saved.Format, storedFormat)
	}
	m.set(saved.State)
	return m.history.UnmarshalBinary(saved.History)
}
