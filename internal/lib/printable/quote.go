package printable

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// maxClipped is how many characters Clip leaves.
const maxClipped = 80

// Quote sets a user's text off from ours in a sentence, and clips it.
func Quote(text string) string { return QuoteWhole(Clip(text)) }

// QuoteWhole is Quote for a text that is of no use unless it is whole.
func QuoteWhole(text string) string { return "`" + strings.ReplaceAll(text, "`", "'") + "`" }

// Clip shortens text in the middle, since keys often differ only at the end. A hash
// stands for what is left out, so that two that differ only there do not read alike.
func Clip(text string) string {
	if len(text) <= maxClipped {
		return text
	}
	runes := []rune(text)
	if len(runes) <= maxClipped {
		return text
	}
	const kept = maxClipped/2 - 4
	return fmt.Sprintf("%s…#%04x…%s", string(runes[:kept]), uint16(crc32.ChecksumIEEE([]byte(text))), string(runes[len(runes)-kept:]))
}
