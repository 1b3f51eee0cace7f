package election

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

// The keys that Raft uses, and the one under which all three are stored. A file
// without that one has Raft's own.
const (
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
	ballotKey    = "Ballot"
)

// ballot is this node's term, and its last vote.
type ballot struct {
	Term      uint64 `json:"term"`
	VoteTerm  uint64 `json:"vote_term"`
	Candidate string `json:"candidate"`
}

// votes is Raft's stable store. Raft sets the three parts of a ballot one by
// one, which would cost six fsyncs, and panics if it cannot set the term. So
// they are set in memory here, and written together later.
//
// Invariant: the ballot is on disk before the node sends any message of Raft's
// or changes its log. A ballot that a crash loses has therefore had no effect.
type votes struct {
	mu            sync.Mutex
	latest, saved ballot
	nextVoteTerm  uint64 // waits for its candidate, so that no half vote is saved
}

var _ raft.StableStore = (*votes)(nil)

func (v *votes) load(file raft.StableStore) error {
	data, err := file.Get([]byte(ballotKey))
	if errors.Is(err, raftboltdb.ErrKeyNotFound) {
		v.saved, err = readSeparateKeys(file)
	} else if err == nil {
		err = json.Unmarshal(data, &v.saved)
	}
	v.latest = v.saved
	return err
}

func readSeparateKeys(file raft.StableStore) (ballot, error) {
	term, errTerm := file.GetUint64([]byte(termKey))
	voteTerm, errVote := file.GetUint64([]byte(voteTermKey))
	candidate, errCandidate := file.Get([]byte(candidateKey))
	for _, err := range []error{errTerm, errVote, errCandidate} {
		if err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
			return ballot{}, err
		}
	}
	return ballot{term, voteTerm, string(candidate)}, nil
}

// save writes the ballot. Calls must not overlap.
func (v *votes) save(file raft.StableStore) error {
	b := v.current()
	data, _ := json.Marshal(b) // plain data cannot fail
	if err := file.Set([]byte(ballotKey), data); err != nil {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.saved = b
	return nil
}

func (v *votes) isSaved() bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.latest == v.saved
}

func (v *votes) savedTerm() uint64 {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.saved.Term
}

func (v *votes) current() ballot {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.latest
}

func (v *votes) SetUint64(key []byte, value uint64) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch string(key) {
	case termKey:
		v.latest.Term = value
	case voteTermKey:
		v.nextVoteTerm = value
	default:
		return unknownKey(key)
	}
	return nil
}

func (v *votes) Set(key, value []byte) error {
	if string(key) != candidateKey {
		return unknownKey(key)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.latest.VoteTerm, v.latest.Candidate = v.nextVoteTerm, string(value)
	return nil
}

func (v *votes) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case termKey:
		return v.current().Term, nil
	case voteTermKey:
		return v.current().VoteTerm, nil
	}
	return 0, unknownKey(key)
}

func (v *votes) Get(key []byte) ([]byte, error) {
	if string(key) != candidateKey {
		return nil, unknownKey(key)
	}
	if candidate := v.current().Candidate; candidate != "" {
		return []byte(candidate), nil
	}
	return nil, nil
}

func unknownKey(key []byte) error { return fmt.Errorf("a ballot has no part named %q", key) }
