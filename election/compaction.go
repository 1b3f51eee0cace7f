package election

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Once the log passes either limit, a snapshot replaces all but its end. That
// is kept so that a follower which lags a little needs no snapshot.
const (
	maxLogEntries = 3072
	maxLogBytes   = 16 << 20
	keptEntries   = 1024
	keptBytes     = 4 << 20

	logCheck = 100 * time.Millisecond
)

// logSizes knows how large each entry of the log is.
type logSizes struct {
	mu      sync.Mutex
	entries []entrySize // in the log's order
	bytes   int
}

type entrySize struct {
	index uint64
	bytes int
}

// load reads the log back from its end. An installed snapshot can leave a gap,
// before which lie only entries that the next snapshot removes.
func (l *logSizes) load(log raft.LogStore) error {
	index, err := log.LastIndex()
	for entry := new(raft.Log); index > 0 && log.GetLog(index, entry) == nil; index-- {
		l.add(entry)
	}
	slices.Reverse(l.entries)
	return err
}

func (l *logSizes) add(entries ...*raft.Log) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, entry := range entries {
		l.entries = append(l.entries, entrySize{entry.Index, len(entry.Data)})
		l.bytes += len(entry.Data)
	}
}

func (l *logSizes) remove(first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries = slices.DeleteFunc(l.entries, func(entry entrySize) bool { return first <= entry.index && entry.index <= last })
	l.bytes = 0
	for _, entry := range l.entries {
		l.bytes += entry.bytes
	}
}

func (l *logSizes) total() (entries, bytes int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.entries), l.bytes
}

// worthKeeping returns how many of the newest entries fit in what is kept.
func (l *logSizes) worthKeeping() (entries uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	bytes := 0
	for _, entry := range slices.Backward(l.entries) {
		bytes += entry.bytes
		if bytes > keptBytes || entries == keptEntries {
			break
		}
		entries++
	}
	return entries
}

// compactor keeps the log within its limits. Raft by itself counts only entries.
type compactor struct {
	consensus *consensus
	store     *store
	snapshots raft.SnapshotStore
	log       *slog.Logger
}

func (c compactor) run(ctx context.Context) {
	for ; ctx.Err() == nil; sleep(ctx, logCheck, nil) {
		if !c.isDue() {
			continue
		}
		if err := c.compact(ctx); err != nil {
			c.log.Debug("cannot shorten the Raft log", "reason", err) // Raft has logged it, or health will
			sleep(ctx, time.Second, nil)
		}
	}
}

// isDue reports whether the log is too long, and a snapshot would cover more of it.
func (c compactor) isDue() bool {
	if entries, bytes := c.store.sizes.total(); entries <= maxLogEntries && bytes <= maxLogBytes {
		return false
	}
	var covered uint64
	if newestFirst, _ := c.snapshots.List(); len(newestFirst) > 0 { // the store logs a failure
		covered = newestFirst[0].Index
	}
	return c.consensus.raft.AppliedIndex() > covered
}

func (c compactor) compact(ctx context.Context) error {
	kept := c.store.sizes.worthKeeping()
	if err := c.consensus.adjust(func(config *raft.ReloadableConfig) { config.TrailingLogs = kept }); err != nil {
		return err
	}
	if err := await(ctx, c.consensus.raft.Snapshot()); err != nil {
		return err
	}
	return c.store.shrink()
}
