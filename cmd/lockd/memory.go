package main

import (
	"fmt"
	"log/slog"
	"math"
	"runtime/debug"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"github.com/lockd/lockd/internal/daemon"
)

// minMemory is the least --max-memory. It also catches a forgotten unit.
const minMemory = 64 << 20

// memoryLimit is how many bytes the process may use, and who says so.
type memoryLimit struct {
	bytes  int64
	source string
}

func (m *memoryLimit) Type() string { return "size" }

func (m *memoryLimit) String() string {
	if m.bytes == 0 {
		return ""
	}
	return humanize.IBytes(uint64(m.bytes))
}

// Set reads --max-memory. It refuses a comma, which would make 15 GB of "1,5GB".
func (m *memoryLimit) Set(text string) error {
	bytes, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || bytes > math.MaxInt64 || strings.Contains(text, ",") {
		return fmt.Errorf("%.40q is not a size: give a number with a unit, such as 512MiB or 1.5GB", text)
	}
	if bytes < minMemory {
		return fmt.Errorf("%.40q is %s, and a node needs at least %s", text, humanize.IBytes(bytes), humanize.IBytes(minMemory))
	}
	*m = memoryLimit{int64(bytes), "--max-memory"}
	return nil
}

// startingGoLimit is GOMEMLIMIT as the runtime read it, or the largest number.
var startingGoLimit = debug.SetMemoryLimit(-1)

// availableMemory returns the least of the limits that the process runs under.
func availableMemory() memoryLimit {
	least := memoryLimit{startingGoLimit, "GOMEMLIMIT"}
	for source, limit := range map[string]memlimit.Provider{"the cgroup": memlimit.FromCgroup, "the machine": memlimit.FromSystem, "ulimit": ulimitMemory} {
		// An error means that there is no such limit here.
		if bytes, err := limit(); err == nil && bytes < uint64(least.bytes) {
			least = memoryLimit{int64(bytes), source}
		}
	}
	return least
}

// divide shares the memory out. Sessions and locks get only a sixth, because a
// node also keeps copies of them, and the garbage collector needs room to work.
func (m memoryLimit) divide(cfg *daemon.Config, log *slog.Logger) {
	cfg.Node.MaxBytes, cfg.Limits.Bytes = m.bytes/6, m.bytes/10
	debug.SetMemoryLimit(min(m.bytes/100*85, startingGoLimit))
	log.Info("memory", "max", m.String(), "set_by", m.source,
		"sessions_and_locks", humanize.IBytes(uint64(cfg.Node.MaxBytes)), "requests_and_answers", humanize.IBytes(uint64(cfg.Limits.Bytes)))
}
