package main

import "slices"

// row is one line of the table: a figure of a trial, for several contenders.
type row struct {
	name  string
	group string // main, wide, languages or soak
	about string
	unit  string
	// subject is lockd's cell, and others are shown beside it.
	subject cell
	others  []cell
}

// cell is one figure of one trial of one contender.
type cell struct {
	contender string
	trial     trial
	figure    string
	label     string // in place of the contender's name
}

// compare makes a row in which the first contender is compared with the others.
func compare(name, about, unit string, t trial, figure string, contenders ...string) row {
	r := row{name: name, about: about, unit: unit, subject: cell{contenders[0], t, figure, ""}}
	for _, other := range contenders[1:] {
		r.others = append(r.others, cell{other, t, figure, ""})
	}
	return r
}

func rate(name, about, unit, workload string, contenders ...string) row {
	return compare(name, about, unit, load(workload, 1), "rate", contenders...)
}

// growth makes a row that compares lockd with itself at a tenth of the size.
func growth(name, about, unit string, full, tenth trial, figure string) row {
	return row{name: name, about: about, unit: unit,
		subject: cell{"lockd", full, figure, ""}, others: []cell{{"lockd", tenth, figure, "a tenth the size"}}}
}

// flat makes a row that compares the end of the soak with its middle.
func flat(figure string) row {
	return row{name: "soak-" + figure, about: "peak " + figure + " per node in the last third of the soak", unit: "MB",
		subject: cell{"lockd", soak, figure, ""}, others: []cell{{"lockd", soak, figure + " before", "the middle third"}}}
}

func inGroup(group string, rows ...row) []row {
	for i := range rows {
		rows[i].group = group
	}
	return rows
}

func allRows() []row {
	return slices.Concat(mainRows(), wideRows(), languageRows(), inGroup("soak", flat("memory"), flat("disk")))
}

func mainRows() []row {
	return inGroup("main",
		compare("far-single", "5 ms between nodes: one acquire, median", "µs", singleAtEachNode, "median", "lockd-far", "etcd-far"),
		rate("far-fresh", "5 ms between nodes: 64 clients with connections of their own, fresh keys", "pairs/s", "fresh", "lockd-far", "etcd-far"),
		rate("far-handoff", "5 ms between nodes: 16 clients on one key", "handoffs/s", "handoff", "lockd-far", "etcd-far"),
		rate("apart", "64 clients with connections of their own, fresh keys", "pairs/s", "fresh", "lockd-apart", "postgres", "go-redis", "etcd"),
		rate("handoff", "16 workers on one key, in fair order", "handoffs/s", "handoff", "lockd", "postgres", "zookeeper", "etcd"),
		rate("zipf", "64 workers on 10,000 Zipf keys", "pairs/s", "zipf", "lockd", "postgres", "rueidis", "etcd"),
		rate("fresh", "64 workers, fresh keys", "pairs/s", "fresh",
			"lockd", "postgres", "rueidis", "go-redis", "redlock", "etcd", "zookeeper"),
		rate("crowd", "1,024 workers, fresh keys", "pairs/s", "crowd", "lockd", "rueidis", "go-redis", "etcd"),
		rate("crowd-open", "the same, with sessions that stay open", "pairs/s", "crowd", "lockd-open", "rueidis"),
		compare("single", "one worker's acquire, median", "µs", load("single", 1), "median",
			"lockd", "redlock", "etcd", "postgres", "rueidis"),
		rate("durable", "64 workers, fresh keys, durable sessions", "pairs/s", "fresh", "lockd-durable", "etcd"),
		rate("rest", "64 clients over plain REST, fresh keys", "pairs/s", "fresh", "lockd-rest", "etcd"),
		compare("deadlock", "closing request to victim's answer, median", "µs", load("deadlock", 1), "median",
			"lockd", "postgres-tuned", "postgres"),
		compare("deadlock-loaded", "the same beside 64 busy clients, p99", "µs", load("deadlock-loaded", 1), "p99",
			"lockd", "postgres-tuned"),
		compare("memory", "memory per held lock per node, with 1,000,000 held", "B", holding(1_000_000), "bytes",
			"lockd", "etcd"),
		rate("detection", "cost of detection: 64 clients lock two of 64 keys", "steps/s", "ordered",
			"lockd", "lockd-blind"),
	)
}

func wideRows() []row {
	million, tenth := holding(1_000_000), holding(100_000)
	return inGroup("wide",
		rate("do", "64 clients, Do with two of 10,000 keys", "transactions/s", "do", "lockd"),
		rate("nested", "the same, with the second key in a child session", "transactions/s", "nested", "lockd"),
		rate("pool", "64 workers on a pool of 8", "pairs/s", "pool", "lockd", "lockd-balanced"),
		rate("shared", "64 clients on 16 keys, 95% shared", "pairs/s", "shared", "lockd", "postgres"),
		rate("open", "64 workers, fresh keys, sessions that stay open", "pairs/s", "fresh", "lockd-open", "postgres", "rueidis"),
		rate("own", "the same, each on its own key", "pairs/s", "own", "lockd-open", "postgres", "rueidis"),
		rate("durable-open", "64 workers, fresh keys, durable sessions that stay open", "pairs/s", "fresh", "lockd-durable-open", "etcd"),
		rate("balanced", "64 workers, fresh keys, clients that know one address", "pairs/s", "fresh", "lockd-balanced", "lockd"),
		rate("batch", "4 clients, 1,000 fresh keys a request", "pairs of requests/s", "batch", "lockd", "etcd"),
		growth("queue", "10,000 waiters on one key", "handoffs/s", load("queue", 1), load("queue", 0.1), "rate"),
		growth("sessions", "64 clients beside 100,000 sessions", "pairs/s", load("sessions", 1), load("sessions", 0.1), "rate"),
		growth("list-locks", "a page of locks, with 1,000,000 held", "µs", million, tenth, "locks"),
		growth("list-contended", "the contended locks, with 1,000,000 held", "µs", million, tenth, "contended"),
		growth("list-sessions", "10 sessions of 1,000 locks, with 1,000,000 held", "µs", million, tenth, "sessions"),
		growth("view-change", "a node's death to the next grant, with 1,000,000 held", "µs", million, tenth, "view"),
		rate("nodes", "64 clients, fresh keys, by cluster size", "pairs/s", "fresh", "lockd", "lockd-1", "lockd-5", "lockd-7"),
		rate("nodes-crowd", "1,024 clients, fresh keys, by cluster size", "pairs/s", "crowd", "lockd", "lockd-1", "lockd-5", "lockd-7"),
		rate("tls", "cost of TLS: 64 clients, fresh keys", "pairs/s", "fresh", "lockd-tls", "lockd"),
		rate("dashboard", "cost of an open dashboard: 64 clients lock two of 64 keys", "steps/s", "ordered", "lockd-watched", "lockd"),
	)
}
