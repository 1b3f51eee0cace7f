package election

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter is how long an error of Raft's is not logged again.
const repeatAfter = time.Minute

// routine lists what Raft calls an error and is only a peer being away or
// behind. The view change that follows says so better.
var routine = []string{
	"failed to accept connection",
	"failed to appendEntries to",
	"failed to decode incoming command",
	"failed to flush response",
	"failed to get log",
	"failed to heartbeat to",
	"failed to install snapshot",
	"failed to make requestVote RPC",
	"failed to send snapshot to",
	"peer has newer term, stopping replication",
}

// raftLogger passes on Raft's real errors, such as a full disk. All else that
// it says is for debugging.
func raftLogger(ctx context.Context, log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftSink{ctx: ctx, log: log, logged: map[string]time.Time{}})
	return logger
}

type raftSink struct {
	ctx context.Context
	log *slog.Logger

	mu     sync.Mutex
	logged map[string]time.Time
}

func (s *raftSink) Accept(_ string, level hclog.Level, message string, args ...any) {
	if s.ctx.Err() != nil {
		return
	}
	severity := slog.LevelDebug
	if level >= hclog.Error && !slices.Contains(routine, message) && s.isNews(message) {
		severity = slog.LevelError
	}
	s.log.Log(s.ctx, severity, "raft: "+message, args...)
}

func (s *raftSink) isNews(message string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.logged[message]) < repeatAfter {
		return false
	}
	s.logged[message] = time.Now()
	return true
}

// debugWriter takes memberlist's log. Whatever it could complain of, the
// handshake or a link reports once and more plainly.
type debugWriter struct{ log *slog.Logger }

func (w debugWriter) Write(line []byte) (int, error) {
	w.log.Debug(strings.TrimSpace(string(line)))
	return len(line), nil
}
