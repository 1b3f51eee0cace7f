package detector

import (
	"slices"

	"github.com/lockd/lockd/lockmgr"
)

// reader is someone who is about to read the history. It waits for the verdicts
// that were open when it asked, since their victims may already have been told.
type reader struct {
	caller  lockmgr.Caller
	verdict uint64
}

// Reader is told how many events the history has, once every victim that had been
// told when it asked is in it.
type Reader struct {
	Caller lockmgr.Caller
	Events uint64
}

// AskHistory adds a reader.
func (d *Detector) AskHistory(caller lockmgr.Caller) {
	d.readers = append(d.readers, reader{caller, d.verdicts.Last})
	d.answerReaders()
}

func (d *Detector) answerReaders() {
	d.readers = slices.DeleteFunc(d.readers, func(r reader) bool {
		settled := r.verdict <= d.verdicts.Settled()
		if settled {
			d.work.Readers = append(d.work.Readers, Reader{r.caller, d.verdicts.Events})
		}
		return settled
	})
}
