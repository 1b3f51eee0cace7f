package findings

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/lib/printable"
	"github.com/lockd/lockd/internal/lockorder"
)

// Report is what a run has found.
type Report struct {
	Deadlocks  []*wire.Incident
	Inversions []wire.Inversion // oldest first
	Grants     uint64
}

// Read reads what the recorders have written into a directory.
func Read(dir string) (Report, error) {
	r := reader{book: lockorder.NewBook()}
	files := os.DirFS(dir)
	names, err := fs.Glob(files, filePattern)
	for _, name := range names {
		err = errors.Join(err, r.read(files, name))
	}
	r.Inversions = r.book.Inversions()
	slices.Reverse(r.Inversions)
	return r.Report, err
}

type reader struct {
	Report
	book *lockorder.Book
	mark lockorder.Mark
}

func (r *reader) read(files fs.FS, name string) error {
	file, err := files.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var line record
		switch err := lines.Decode(&line); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF): // its process may have been killed
			return nil
		case err != nil:
			return fmt.Errorf("reading %s: %w", name, err)
		case line.Deadlock != nil:
			r.Deadlocks = append(r.Deadlocks, line.Deadlock)
		}
		r.Grants += line.Grants
		r.mark.Batch++
		r.book.Record(&lockorder.Batch{Mark: r.mark, Notes: line.Notes})
	}
}

// Clean reports whether there was no deadlock and no inversion.
func (r Report) Clean() bool { return len(r.Deadlocks)+len(r.Inversions) == 0 }

// Tally counts the findings: "2 deadlocks and 1 inversion".
func (r Report) Tally() string {
	return printable.Count(len(r.Deadlocks), "deadlock") + " and " + printable.Count(len(r.Inversions), "inversion")
}

// Details explains each inversion, and the latest deadlock of each pattern.
func (r Report) Details() string {
	var b strings.Builder
	counts := map[string]int{}
	var latest []*wire.Incident
	for _, incident := range slices.Backward(r.Deadlocks) {
		counts[incident.Pattern]++
		if counts[incident.Pattern] == 1 {
			latest = append(latest, incident)
		}
	}
	for _, incident := range slices.Backward(latest) {
		fmt.Fprintf(&b, "Deadlock, %s: %s\n  Cause: %s\n  Cure: %s\n\n", printable.Count(counts[incident.Pattern], "time"),
			printable.Text(incident.Summary), printable.Text(incident.Cause), printable.Text(incident.Cure))
	}
	for _, inversion := range r.Inversions {
		b.WriteString(Explain(&inversion) + "\n")
	}
	return b.String()
}

// Explain tells of an inversion in some lines, with the sites of every side.
func Explain(inversion *wire.Inversion) string {
	lines := []string{"Inversion " + inversion.ID + ". " + inversion.Summary}
	for _, side := range inversion.Sides {
		title := "One order"
		if side.Departs {
			title = "The order that departs"
		}
		lines = append(lines,
			"  "+title+", seen "+printable.Count(int(side.Count), "time")+":",
			"    holds    "+lockText(side.HeldKey, side.HeldMode, side.HeldSite),
			"    asks for "+lockText(side.Key, side.Mode, side.Site))
		if len(side.OtherLines) > 0 {
			lines = append(lines, "    also at  "+strings.Join(side.OtherLines, ", "))
		}
	}
	var b strings.Builder
	for _, line := range append(lines, "  Cure: "+inversion.Cure) {
		b.WriteString(printable.Text(line) + "\n")
	}
	return b.String()
}

func lockText(key, mode, site string) string {
	text := key + " (" + mode + ")"
	if site != "" {
		text += " at " + wire.BriefSite(site)
	}
	return text
}
