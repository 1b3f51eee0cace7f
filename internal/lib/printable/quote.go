package printable

import "strings"

// maxClipped is how many characters Clip leaves.
const maxClipped = 80

// Quote sets a user's text off from ours in a sentence, and clips it.
func Quote(text string) string { return QuoteWhole(Clip(text)) }

// QuoteWhole is Quote for a text that is of no use unless it is whole.
func QuoteWhole(text string) string { return "`" + strings.ReplaceAll(text, "`", "'") + "`" }

// Clip shortens text in the middle, since keys often differ only at the end.
func Clip(text string) string {
	if len(text) <= maxClipped {
		return text
	}
	runes := []rune(text)
	if len(runes) <= maxClipped {
		return text
	}
	return string(runes[:maxClipped/2]) + "…" + string(runes[len(runes)-maxClipped/2+1:])
}
