// Command bench measures lockd beside other lock services. It starts each on
// loopback, one at a time, runs the same workloads through each one's usual Go
// client, and prints a Markdown table. It is a module of its own, so that those
// clients stay out of lockd. Run it in its directory:
//
//	go run .                                  # the main table
//	go run . -rows crowd -systems lockd,rueidis -repeats 1
//	go run . -rows wide,soak
//	go run . -list
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"
	"time"
)

type options struct {
	rows, systems string
	length, soak  time.Duration
	repeats       int
	scale         float64
	list          bool
	profile       string

	lockd, etcd, zookeeper, redis, postgres string
	builds                                  builds
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	if stop(); err != nil && !errors.Is(err, flag.ErrHelp) {
		log.Fatal("bench: ", err)
	}
}

func parseOptions(args []string) (*options, error) {
	o, flags := new(options), flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.StringVar(&o.rows, "rows", "main", "the rows to measure, with commas; also main, wide, languages, soak or all")
	flags.StringVar(&o.systems, "systems", "all", "the systems to measure, with commas")
	flags.DurationVar(&o.length, "length", 1500*time.Millisecond, "of one run")
	flags.IntVar(&o.repeats, "repeats", 7, "runs of each figure")
	flags.DurationVar(&o.soak, "soak", 10*time.Minute, "the length of the soak")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the numbers of holds, waiters and idle sessions")
	flags.BoolVar(&o.list, "list", false, "list the rows and systems")
	flags.StringVar(&o.profile, "cpuprofile", "", "write a profile of this process, which runs the clients, to `file`")
	flags.StringVar(&o.lockd, "lockd", "", "the lockd `program` (default: built from this source)")
	flags.StringVar(&o.etcd, "etcd", "", "the etcd `program` (default: on PATH)")
	flags.StringVar(&o.redis, "redis", "", "the redis-server `program` (default: on PATH)")
	flags.StringVar(&o.postgres, "postgres", "", "the postgres `program` (default: on PATH, or Debian's)")
	flags.StringVar(&o.zookeeper, "zookeeper", "", "ZooKeeper's Java `classpath` (default: Debian's)")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("%q is not a flag: choose rows with -rows", flags.Arg(0))
	}
	if o.length <= 0 || o.soak <= 0 || o.repeats < 1 || o.scale <= 0 {
		return nil, errors.New("-length, -soak, -repeats and -scale must be above 0")
	}
	return o, nil
}

func run(ctx context.Context, args []string, out io.Writer) error {
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	if o.list {
		for _, r := range allRows() {
			fmt.Fprintf(out, "row     %-16s %s: %s\n", r.name, r.group, r.about)
		}
		for _, c := range contenders() {
			fmt.Fprintf(out, "system  %-16s %s\n", c.name, c.about)
		}
		return nil
	}
	rows, errRows := choose(o.rows, allRows(), func(r row) []string { return []string{r.name, r.group} })
	systems, errSystems := choose(o.systems, contenders(), func(c contender) []string { return []string{c.name} })
	if err := errors.Join(errRows, errSystems); err != nil {
		return err
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	defer o.builds.remove()
	res := measure(ctx, systems, rows, o)
	writeTable(out, rows, res, o)
	return errors.Join(append(res.failures, ctx.Err())...)
}

// choose returns the items that answer to a name in a comma-separated list.
func choose[T any](list string, items []T, names func(T) []string) ([]T, error) {
	wanted := strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " ")))
	answers := func(item T, name string) bool { return name == "all" || slices.Contains(names(item), name) }
	for _, name := range wanted {
		if !slices.ContainsFunc(items, func(item T) bool { return answers(item, name) }) {
			return nil, fmt.Errorf("nothing is called %q: see -list", name)
		}
	}
	return slices.DeleteFunc(items, func(item T) bool {
		return !slices.ContainsFunc(wanted, func(name string) bool { return answers(item, name) })
	}), nil
}
