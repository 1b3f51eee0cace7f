package sim

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/core"
	"github.com/lockd/lockd/internal/core/ledger"
)

var traceScripts = flag.Bool("trace-scripts", false, "print every event of the scenarios")

func TestPromiseExclusion(t *testing.T)  { playAll(t, "exclusion") }
func TestPromiseFencing(t *testing.T)    { playAll(t, "fencing") }
func TestPromiseOrder(t *testing.T)      { playAll(t, "order") }
func TestPromiseSurvival(t *testing.T)   { playAll(t, "survival") }
func TestPromiseNoPhantoms(t *testing.T) { playAll(t, "no-phantoms") }
func TestPromiseNoMisses(t *testing.T)   { playAll(t, "no-misses") }
func TestCallsAndLeases(t *testing.T)    { playAll(t, "calls") }

// playAll plays the scenarios of a directory, whose language docs/testing.md
// gives. The checkers watch each, and it must drain at its end.
func playAll(t *testing.T, dir string) {
	datadriven.Walk(t, "testdata/"+dir, func(t *testing.T, path string) {
		s := &script{t: t, actors: map[string]*actor{}}
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			first := d.Cmd
			for _, arg := range d.CmdArgs {
				first += " " + arg.String()
			}
			s.out.Reset()
			for line := range strings.Lines(first + "\n" + d.Input) {
				s.play(strings.Fields(line))
			}
			return s.out.String()
		})
		if err := s.finish(); err != nil {
			t.Error(err)
		}
	})
}

// script is a scenario in progress. Messages take 1 ms, and each line is given
// 30 ms to play out.
type script struct {
	*Cluster
	t      *testing.T
	actors map[string]*actor
	fences bool
	out    strings.Builder
}

func (s *script) say(format string, args ...any) { fmt.Fprintf(&s.out, format+"\n", args...) }

func (s *script) play(words []string) {
	var a *actor
	switch {
	case words[0] == "cluster":
		s.begin(words[1:])
	case s.direct(words[0], words[1:]) || s.show(words[0]):
	default:
		a = s.actor(words[0], words[1:])
		a.act(words[1], words[2:])
	}
	s.Run(30 * time.Millisecond)
	if a != nil && (a.op != nil || a.blocked) && words[1] != "replays" {
		s.say("%v: waits", a)
	}
	if s.failure != nil {
		s.t.Fatal(s.failure)
	}
}

func (s *script) begin(args []string) {
	setup := Setup{Nodes: s.number(args[0]), Options: core.DefaultOptions(), Hop: time.Millisecond, Sync: time.Millisecond, Silence: 200 * time.Millisecond}
	setup.Options.InlineEntries, setup.Options.Timing.MinBound = -1, wire.MinTTL
	setup.Options.Limits.Buckets = 0
	if buckets := option(args, "buckets"); buckets != "" {
		setup.Options.Limits.Buckets = s.number(buckets)
	}
	if headroom := option(args, "headroom"); headroom != "" {
		setup.Options.Headroom = int64(s.number(headroom))
	}
	if slices.Contains(args, "off-loopback") {
		setup.Options.StartGrace = wire.MinTTL
	}
	if bytes := option(args, "bytes"); bytes != "" {
		setup.Options.MaxBytes = int64(s.number(bytes))
	}
	if *traceScripts {
		setup.Trace = os.Stdout
	}
	s.Cluster, s.fences = NewCluster(setup), slices.Contains(args, "fences")
	s.connections.size = s.number(cmp.Or(option(args, "connections"), "0"))
	s.Settle()
}

func (s *script) finish() error {
	s.direct("heal", nil)
	for _, m := range s.machines {
		s.start(m)
		s.setPaused(m, false)
	}
	for _, session := range s.sessions {
		s.outside.commit(session)
		s.connections.giveAllBack(session)
		session.Do(wire.Call{Op: wire.OpClose}, func(*wire.Answer) {})
	}
	s.drain(append(s.watch.keys, "any"))
	return s.Check()
}

// direct carries out what is done to the cluster, and reports whether verb is such.
func (s *script) direct(verb string, args []string) bool {
	if act := s.machineVerbs()[verb]; act != nil {
		for _, name := range args {
			act(s.machine(name))
		}
		return true
	}
	switch verb {
	case "wait":
		s.Run(s.duration(args[0]).Std())
	case "block":
		s.setDeaf(s.machine(args[0]).bit(), s.machine(args[1]).bit(), true)
	case "stall", "flow":
		s.stall(args, verb == "stall")
	case "repeat":
		for _, db := range s.outside.databases {
			s.outside.send(db, db.last, func(*reply) {})
		}
	case "reset":
		s.link(args).owner.post(s.link(args).close)
	case "grow":
		s.grow()
	case "abort":
		s.actors[args[0]].abort(s.machines[0], slices.Contains(args, "force"), func(*reply) {})
	case "heal":
		s.heal()
	default:
		return false
	}
	return true
}

func (s *script) machineVerbs() map[string]func(*machine) {
	return map[string]func(*machine){
		"crash": s.crash, "start": s.start, "cut-power": s.powerCut, "wipe": s.retire, "stop": s.leave,
		"pause":     func(m *machine) { s.setPaused(m, true) },
		"resume":    func(m *machine) { s.setPaused(m, false) },
		"lose-file": s.loseFile, "restore": s.restore, "mend-disk": s.mendDisk,
		"back-up":     func(m *machine) { m.disk.takeBackup() },
		"lose-tail":   func(m *machine) { m.disk.file.data = m.disk.backup.data },
		"fill-disk":   func(m *machine) { s.setDisk(m, &m.disk.full, true) },
		"stall-disk":  func(m *machine) { s.setDisk(m, &m.disk.stalled, true) },
		"stall-syncs": func(m *machine) { s.setDisk(m, &m.disk.syncStalled, true) },
		"tear":        func(m *machine) { m.process.writer.doomed = true },
		"elect":       func(m *machine) { s.raft.elect(m.process) },
		"isolate":     func(m *machine) { s.setApart(m.bit(), true) },
		"strand": func(m *machine) {
			s.setOblivious(m.process, true)
			s.setApart(m.bit(), true)
		},
	}
}

func (s *script) mendDisk(m *machine) {
	for _, fault := range []*bool{&m.disk.full, &m.disk.stalled, &m.disk.syncStalled} {
		s.setDisk(m, fault, false)
	}
}

func (s *script) stall(args []string, stalled bool) {
	if args[0] == "sources" {
		for _, db := range s.outside.databases {
			db.stalled = stalled
		}
		return
	}
	if args[0] != "raft" {
		s.link(args).stalled = stalled
		s.link(args).review()
		return
	}
	for _, land := range s.raft.backlog {
		land()
	}
	s.raft.stalled, s.raft.backlog = stalled, nil
}

func (s *script) heal() {
	s.stall([]string{"raft"}, false)
	for _, m := range s.machines {
		s.mendDisk(m)
		if p := m.process; p != nil {
			s.setOblivious(p, false)
			for _, e := range p.links() {
				e.stalled = false
			}
		}
	}
	s.setDeaf(^uint64(0), ^uint64(0), false)
}

// show prints part of the cluster's state, and reports whether it knows that part.
func (s *script) show(what string) bool {
	switch config := &s.raft.state.Config; what {
	case "view":
		s.say("view %d: %s", config.Active.Number, describeEach(config.Active.Members, func(m ledger.Member) string { return m.Name }))
	case "verdicts":
		s.say("%d moves, %d verdicts", s.counts.Moves, len(s.watch.verdicts))
		for _, v := range s.watch.verdicts {
			if v.recorded {
				s.say("incident %s: %s", v.Incident.ID, describeCycle(&v.Incident))
			}
		}
		for _, stuck := range s.watch.suspected {
			s.say("suspected: %s", describeSteps(stuck.Cycle))
		}
	default:
		return false
	}
	return true
}

func (s *script) machine(name string) *machine {
	return s.machines[s.number(strings.TrimPrefix(name, "n"))-1]
}

func (s *script) link(names []string) *end {
	return s.machine(names[0]).process.ends[s.machine(names[1]).index]
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		s.t.Fatal(err)
	}
	return n
}

func (s *script) duration(text string) (d wire.Duration) {
	if err := d.UnmarshalText([]byte(text)); err != nil {
		s.t.Fatal(err)
	}
	return d
}

// option returns the value of a name=value among words, or "".
func option(words []string, name string) string {
	for _, word := range words {
		if value, ok := strings.CutPrefix(word, name+"="); ok {
			return value
		}
	}
	return ""
}
