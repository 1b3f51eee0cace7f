package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// number writes a figure to three significant digits, with commas.
func number(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	text := strconv.FormatFloat(rounded, 'f', -1, 64)
	for i := len(text) - 3; math.Abs(rounded) >= 1000 && i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// summary writes the median of some runs, and half their range as a share of it.
func summary(values []float64) string {
	if len(values) == 1 {
		return number(values[0])
	}
	middle := median(values)
	return fmt.Sprintf("%s ±%.0f%%", number(middle), 50*(slices.Max(values)-slices.Min(values))/middle)
}

func (c cell) name() string { return cmp.Or(c.label, c.contender) }

func (r row) cells(res *results) []string {
	mine, own := res.values(r.subject), "not measured"
	if len(mine) > 0 {
		own = summary(mine)
	}
	var others []string
	for _, other := range r.others {
		theirs := res.values(other)
		if len(theirs) == 0 {
			continue
		}
		text := other.name() + " " + summary(theirs)
		if len(mine) > 0 {
			text += fmt.Sprintf(" (%s×)", number(median(mine)/median(theirs)))
		}
		others = append(others, text)
	}
	return []string{r.about, r.unit, own, strings.Join(others, "; ")}
}

// writeTable writes the results as Markdown.
func writeTable(w io.Writer, rows []row, res *results, o *options) {
	line := func(cells ...string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }
	line("workload", "unit", "lockd", "beside it (lockd's figure over theirs)")
	fmt.Fprintln(w, "|---|---|--:|---|")
	for _, r := range rows {
		line(r.cells(res)...)
	}
	fmt.Fprintf(w, "\nRuns of each figure: %d, of at least %v. Shown are their median and half their range; a figure with no range was measured once. %s, %s/%s, %d CPUs.\n",
		o.repeats, o.length, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if o.scale != 1 {
		fmt.Fprintf(w, "The numbers of holds, waiters and idle sessions were %v times those named.\n", o.scale)
	}
	fmt.Fprintln(w)
	line("system", "version", "setup")
	fmt.Fprintln(w, "|---|---|---|")
	for _, c := range contenders() {
		if version, tried := res.versions[c.name]; tried {
			line(c.name, version, c.about)
		}
	}
}
