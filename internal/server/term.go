package server

import "context"

// term tells whether this node is the detector. The driver's lock guards it.
type term struct {
	ctx     context.Context // nil unless leading; ends with the term
	end     context.CancelFunc
	changed chan struct{} // closed, and replaced, when a term begins
}

func (t *term) set(leading bool) {
	switch {
	case leading && t.ctx == nil:
		t.ctx, t.end = context.WithCancel(context.Background())
		close(t.changed)
		t.changed = make(chan struct{})
	case !leading && t.ctx != nil:
		t.end()
		t.ctx = nil
	}
}

// WhileLeading calls lead for each term in which this node is the detector, with
// a context that ends with the term. It returns when ctx ends.
func (n *Node) WhileLeading(ctx context.Context, lead func(context.Context)) {
	for ctx.Err() == nil {
		t := read(n.driver, func() term { return n.term })
		if t.ctx != nil {
			leading, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(t.ctx, cancel)
			lead(leading)
			stop()
			cancel()
		}
		select {
		case <-t.changed:
		case <-ctx.Done():
		}
	}
}

// RecordDelivery commits how far a receiver's alerts have been delivered.
func (n *Node) RecordDelivery(ctx context.Context, receiver string, event uint64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return n.tasks.commit(entry{Receiver: receiver, Delivered: event})
}
