package api

import (
	"cmp"
	"unique"

	"github.com/lockd/lockd/api/wire"
)

// numberedTexts are the sites and processes that one connection has given numbers.
// The copies of a program send the same sites, so connections share their memory.
type numberedTexts map[textNumber]unique.Handle[string]

// textNumber keeps the two kinds apart, since each is cleaned in its own way.
type textNumber uint32

const ofProcess textNumber = 1 << 31

// validate validates a call, and fills in the texts that it has only numbers for. A
// client uses a number before it has an answer, so even a call that is refused gives one.
func (t numberedTexts) validate(call *wire.Call) *wire.Problem {
	gaveSite, gaveProcess := call.Site != "", call.Process != ""
	invalid := call.Validate() // first, so that a text is cleaned only when it is given
	badSite := t.resolve("site", 0, call.SiteNumber, &call.Site, gaveSite)
	badProcess := t.resolve("process", ofProcess, call.ProcessNumber, &call.Process, gaveProcess)
	call.SiteNumber, call.ProcessNumber = 0, 0
	return cmp.Or(invalid, badSite, badProcess)
}

func (t numberedTexts) resolve(field string, kind textNumber, number uint32, text *string, given bool) *wire.Problem {
	switch {
	case number == 0:
		return nil
	case number > wire.MaxTextNumber:
		return wire.Invalid(field, "its number, %d, is above the limit of %d: give an earlier number again", number, wire.MaxTextNumber)
	case given:
		delete(t, textNumber(number)|(kind^ofProcess))
		t[textNumber(number)|kind] = unique.Make(*text)
	}
	known, ok := t[textNumber(number)|kind]
	if !ok {
		return wire.Invalid(field, "this connection has given no %s the number %d: send its text with the number first", field, number)
	}
	*text = known.Value()
	return nil
}
