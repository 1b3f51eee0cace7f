package wire

import (
	"maps"
	"strings"
)

// The labels that clients set of their own accord. They do not count toward MaxLabels.
const (
	LabelProgram = "program"
	LabelHost    = "host"
	LabelPID     = "pid"
	LabelTraceID = "trace_id"
)

// processLabels are the lines of a Call's Process.
var processLabels = [...]string{LabelProgram, LabelHost, LabelPID}

// NewProcess returns a valid Process for a Call.
func NewProcess(program, host, pid string) string {
	lines := []string{program, host, pid}
	for i, line := range lines {
		lines[i] = cutText(strings.Join(strings.FieldsFunc(line, isBlank), " "), MaxLabelBytes)
	}
	return strings.Join(lines, "\n")
}

// WithProcess returns a session's labels, and those of its process that it does not
// set itself. It does not change labels, and may return it.
func WithProcess(labels map[string]string, process string) map[string]string {
	if process == "" {
		return labels
	}
	all := make(map[string]string, len(labels)+len(processLabels))
	for _, name := range processLabels {
		var value string
		value, process, _ = strings.Cut(process, "\n")
		if value != "" {
			all[name] = value
		}
	}
	maps.Copy(all, labels)
	return all
}

// Runner tells from a session's labels what runs it, as in "bank on web-1, pid 4211".
// It is empty if they do not say.
func Runner(labels map[string]string) string {
	runner := labels[LabelProgram]
	if host := labels[LabelHost]; host != "" && runner != "" {
		runner += " on " + host
	} else {
		runner += host
	}
	if pid := labels[LabelPID]; pid != "" {
		runner = strings.TrimPrefix(runner+", pid "+pid, ", ")
	}
	return runner
}

// cleanProcess is CleanSite for a Process.
func cleanProcess(process string) string {
	program, rest, _ := strings.Cut(process, "\n")
	host, rest, _ := strings.Cut(rest, "\n")
	pid, _, _ := strings.Cut(rest, "\n")
	if len(process) <= MaxLabelBytes && pid == rest && isPlainSite(process) {
		return process
	}
	return NewProcess(program, host, pid)
}

// countLabels leaves out those that clients set of their own accord.
func countLabels(labels map[string]string) int {
	count := len(labels)
	for _, name := range [...]string{LabelProgram, LabelHost, LabelPID, LabelTraceID} {
		if _, set := labels[name]; set {
			count--
		}
	}
	return count
}
