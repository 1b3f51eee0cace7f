package server

import (
	"errors"
	"fmt"
	"sync"

	"github.com/lockd/lockd/internal/core/history"
	"github.com/lockd/lockd/internal/core/ledger"
	"github.com/lockd/lockd/waitgraph"
)

// machine is Raft's state machine: the ledger, the history that it feeds, and the book of
// lock orders.
type machine struct {
	history *history.Log
	orders  *orderBook

	mu    sync.Mutex
	state ledger.State
}

func newMachine() *machine { return &machine{history: history.New(), orders: newOrderBook()} }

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
	if e.Notes != nil {
		m.orders.record(e.Notes)
	}
	before := m.current()
	state, events := before.Apply(e.Command)
	// The incidents of format 1 keep the patterns that they were reported with.
	if state.Verdicts.Last > before.Verdicts.Last && e.Format > 1 {
		m.explain(state.Verdicts.Open)
	}
	for _, event := range events {
		m.history.Append(event)
	}
	m.set(state)
	return nil
}

func (m *machine) explain(verdicts []waitgraph.Verdict) {
	into := map[string]string{}
	for _, merge := range m.orders.explain(verdicts) {
		into[merge.From] = merge.Into
	}
	if len(into) > 0 {
		m.history.MergePatterns(into)
	}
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
	saved := image{Format: storedFormat, State: m.current(), History: events}
	if err := m.orders.save(&saved); err != nil {
		return nil, err
	}
	return saved.MarshalMsg(nil)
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
	return errors.Join(m.orders.load(&saved), m.history.UnmarshalBinary(saved.History))
}
