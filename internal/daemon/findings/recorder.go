// Package findings gathers the deadlocks and inversions of a test run.
//
// A run may have many clusters, in many processes. Each has a Recorder, which writes a
// file into the run's directory. Read puts their notes into one book, so that two tests
// which take keys in opposite orders make an inversion, though they never met.
package findings

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/daemon"
	"github.com/lockd/lockd/internal/lockorder"
)

// DirVariable names the environment variable in which `lockd check` gives the directory.
const DirVariable = "LOCKD_CHECK_DIR"

const filePattern = "findings-*.json"

// record is one line of a file.
type record struct {
	Notes    []lockorder.Note `json:",omitempty"`
	Deadlock *wire.Incident   `json:",omitempty"`
	Grants   uint64           `json:",omitempty"`
}

// Recorder writes down what the nodes of one cluster see.
type Recorder struct {
	mu       sync.Mutex
	files    []*os.File
	err      error
	recorded map[string]bool // incidents
}

// NewRecorder returns a Recorder that writes into each of some directories, or nowhere.
func NewRecorder(dirs ...string) (*Recorder, error) {
	r := &Recorder{recorded: map[string]bool{}}
	for _, dir := range dirs {
		file, err := os.CreateTemp(dir, filePattern)
		if err != nil {
			return nil, errors.Join(err, r.Close())
		}
		r.files = append(r.files, file)
	}
	return r, nil
}

// Attach makes the node that starts with config one of the recorder's.
func (r *Recorder) Attach(config *daemon.Config) {
	config.Node.OnNotes = func(notes []lockorder.Note) { r.write(record{Notes: notes}) }
}

// Stop stops some nodes at once, and records all that they knew. One goroutine calls it.
func (r *Recorder) Stop(nodes ...*daemon.Daemon) (err error) {
	for i := 0; i < len(nodes) && len(r.files) > 0; i++ {
		r.note(nodes[i]) // while they still have a leader
	}
	for _, d := range nodes {
		err = errors.Join(err, d.Close())
	}
	return err
}

func (r *Recorder) note(d *daemon.Daemon) {
	for _, incident := range d.Deadlocks(context.Background()) {
		if !r.recorded[incident.ID] {
			r.recorded[incident.ID] = true
			r.write(record{Deadlock: incident})
		}
	}
	r.write(record{Grants: d.Stats().Grants})
}

func (r *Recorder) write(line record) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, file := range r.files {
		if r.err == nil {
			r.err = json.NewEncoder(file).Encode(line)
		}
	}
}

// Close follows the Stop of every node. It returns any error that writing has met.
func (r *Recorder) Close() error {
	for _, file := range r.files {
		r.err = errors.Join(r.err, file.Close())
	}
	r.files = nil
	return r.err
}
