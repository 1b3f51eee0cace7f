package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"golang.org/x/term"
	"golang.org/x/text/width"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
)

// printJSON writes what --json asks for.
func printJSON(w io.Writer, value any) error { return encodeJSON(w, value, "  ") }

func encodeJSON(w io.Writer, value any, indent string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	_, err := w.Write(printable.JSON(text.Bytes()))
	return err
}

// maxColumn keeps one long key from pushing every other row off the screen. A
// wider cell is printed whole, and shifts only its own row.
const maxColumn = 64

// table is rows of printable cells. Unlike a tabwriter, it aligns characters
// that are two columns wide.
type table [][]string

// add appends a row. An empty cell becomes a dash.
func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = cmp.Or(printable.Text(fmt.Sprint(cell)), "-")
	}
	*t = append(*t, row)
}

func (t table) print(w io.Writer) error {
	var widths []int
	for _, row := range t {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			if n := columns(cell); n <= maxColumn {
				widths[i] = max(widths[i], n)
			}
		}
	}
	out := bufio.NewWriter(w)
	for _, row := range t {
		last := len(row) - 1
		for i, cell := range row[:last] {
			fmt.Fprint(out, cell, strings.Repeat(" ", 2+max(0, widths[i]-columns(cell))))
		}
		fmt.Fprintln(out, row[last])
	}
	return out.Flush()
}

// columns returns how wide a terminal draws text.
func columns(text string) (n int) {
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case r > unicode.MaxASCII && unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

// brief rounds a duration to what a reader cares about.
func brief(d wire.Duration) time.Duration {
	switch d := max(d.Std(), 0); {
	case d >= 10*time.Second:
		return d.Round(time.Second)
	case d >= time.Second:
		return d.Round(100 * time.Millisecond)
	case d >= time.Millisecond:
		return d.Round(time.Millisecond)
	default:
		return d.Round(time.Microsecond)
	}
}

func age(since wire.Instant) time.Duration { return brief(wire.At(time.Now()).Sub(since)) }

func timestamp(t wire.Instant) string { return t.Time().Local().Format(time.RFC3339) }

// modeText shows a mode, and for a permit how many of how large a pool.
func modeText(mode string, count, limit uint32) string {
	switch {
	case limit > 0:
		return fmt.Sprintf("%s (%d of %d)", mode, max(count, 1), limit)
	case count > 1:
		return fmt.Sprintf("%s (%d)", mode, count)
	}
	return mode
}

// viaText says what a wait without a key is for. Its brackets tell it from a key.
func viaText(via wire.Via, what string, uncertain bool) string {
	switch via {
	case wire.ViaChild:
		return "(its child)"
	case wire.ViaStatement:
		return "(its statement)"
	case wire.ViaCall:
		return declaredText(strings.TrimSpace("its call "+what), uncertain)
	}
	return declaredText("work that it started", uncertain)
}

func declaredText(what string, uncertain bool) string {
	if uncertain {
		return "(perhaps " + what + ")"
	}
	return "(" + what + ")"
}

// waitedText is empty for a wait for a child, whose beginning a cut does not tell.
func waitedText(via wire.Via, waited wire.Duration) string {
	if via == wire.ViaChild {
		return ""
	}
	return brief(waited).String()
}

// heldText is the state of a hold.
func heldText(borrowed bool) string {
	if borrowed {
		return "borrowed"
	}
	return "held"
}

func yesIf(set bool) string {
	if set {
		return "yes"
	}
	return ""
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printTables writes the tables that have rows, with a blank line between them.
func printTables(w io.Writer, tables ...table) error {
	gap := ""
	for _, t := range tables {
		if len(t) == 0 {
			continue
		}
		fmt.Fprint(w, gap)
		if err := t.print(w); err != nil {
			return err
		}
		gap = "\n"
	}
	return nil
}
