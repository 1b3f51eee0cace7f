package client

import "github.com/lockd/lockd/api/wire"

// numbering has the numbers that one connection has given its sites and its process.
type numbering map[string]uint32

// shorten replaces each text that has been sent before by its number.
func (n numbering) shorten(calls []wire.Call) {
	for i := range calls {
		call := &calls[i]
		call.Site, call.SiteNumber = n.number(call.Site)
		call.Process, call.ProcessNumber = n.number(call.Process)
	}
}

func (n numbering) number(text string) (toSend string, number uint32) {
	if text == "" {
		return "", 0
	}
	if known := n[text]; known != 0 {
		return "", known
	}
	if len(n) == wire.MaxTextNumber {
		clear(n)
	}
	number = uint32(len(n) + 1)
	n[text] = number
	return text, number
}
