package api

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockd/lockd/api/wire"
)

// parameter is one that a route takes in its query.
type parameter struct {
	name  string
	kind  string // its type in JSON Schema; only an array may be repeated
	about string
}

var (
	limitParameter  = parameter{"limit", "integer", "The size of a page: 1 to 10,000, and 100 by default."}
	ownerParameter  = parameter{"owner", "string", "Only those with a session that this token's name opened."}
	cursorParameter = parameter{"cursor", "string", "The field next of the page before."}
)

// parseQuery reads a query strictly: a mistyped filter must not select everything.
func parseQuery(raw string, parameters []parameter) (url.Values, *wire.Problem) {
	if raw == "" {
		return nil, nil
	}
	query, err := url.ParseQuery(raw)
	if err != nil {
		return nil, wire.Invalid("query", "%.100s: percent-encode each value", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		known := slices.IndexFunc(parameters, func(p parameter) bool { return p.name == name })
		switch values := query[name]; {
		case known < 0:
			return nil, unknownParameter(name, parameters)
		case len(values) > 1 && parameters[known].kind != "array":
			return nil, wire.Invalid(name, "it is given %d times: give it once", len(values))
		case slices.ContainsFunc(values, func(v string) bool { return !utf8.ValidString(v) }):
			return nil, wire.Invalid(name, "it is not valid UTF-8")
		}
	}
	return query, nil
}

func unknownParameter(name string, parameters []parameter) *wire.Problem {
	names := make([]string, len(parameters))
	for i, p := range parameters {
		names[i] = p.name
	}
	return wire.Invalid(shorten(name), "unknown query parameter: %s", choices("query parameters", names))
}

func pageSize(query url.Values) (int, *wire.Problem) {
	text := word(query.Get("limit"))
	if text == "" {
		return wire.DefaultPageSize, nil
	}
	size, err := strconv.Atoi(text)
	if err != nil || size < 1 || size > wire.MaxPageSize {
		return 0, wire.Invalid("limit", "%.40q is not a page size: give a whole number from 1 to %d", text, wire.MaxPageSize)
	}
	return size, nil
}

// flag reads a parameter that is true or false. Alone, with no value, it is true.
func flag(query url.Values, name string) (bool, *wire.Problem) {
	text := word(query.Get(name))
	if text == "" {
		return query.Has(name), nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, wire.Invalid(name, "%.40q is neither true nor false", text)
	}
	return value, nil
}

func owner(query url.Values) string { return strings.TrimSpace(query.Get("owner")) }
