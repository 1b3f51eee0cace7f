package printable

import "strconv"

// Count writes a number and its noun, such as "1 lock" or "2 locks".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
