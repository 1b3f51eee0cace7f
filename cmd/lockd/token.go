package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/lockd/lockd/api"
	"github.com/lockd/lockd/api/wire"
)

// Errors in this file give a place and never the text found there, since any
// part of a malformed line may be the secret.

// tokenOptions read what may follow a token's secret.
var tokenOptions = map[string]func(token *api.Token, value string) error{
	"keys":         func(t *api.Token, value string) error { return addPrefixes(&t.Keys, value) },
	"victims":      func(t *api.Token, value string) error { return addItems(&t.Victims, value) },
	"max-sessions": func(t *api.Token, value string) error { return setCount(&t.Sessions, value) },
	"max-holds":    func(t *api.Token, value string) error { return setCount(&t.Holds, value) },
	"max-ttl":      func(t *api.Token, value string) error { return setTTL(&t.TTL, value) },
}

var errTwice = errors.New("it is given twice")

// optionIn splits "name=value". The name is empty unless it is an option's.
func optionIn(word string) (name, value string) {
	name, value, found := strings.Cut(word, "=")
	if !found || tokenOptions[settingName(name)] == nil {
		return "", ""
	}
	return settingName(name), value
}

func isOption(word string) bool {
	name, _ := optionIn(word)
	return name != ""
}

// parseToken reads "name role secret" or "name:role:secret", and then any options.
func parseToken(text string) (api.Token, error) {
	words := strings.Fields(text)
	if len(words) == 1 || len(words) > 1 && isOption(words[1]) {
		words = append(strings.SplitN(words[0], ":", 3), words[1:]...)
	}
	if len(words) < 3 || slices.Contains(words, "") || isOption(words[2]) {
		return api.Token{}, errors.New("a token is three words, 'name role secret', as 'lockd keygen token NAME' prints it, and then any options")
	}
	role, err := api.ParseRole(words[1])
	token := api.Token{Name: words[0], Role: role, Secret: words[2]}
	for i := 3; err == nil && i < len(words); i++ {
		name, value := optionIn(words[i])
		if name == "" {
			return token, fmt.Errorf("word %d is no option: a token is three words, 'name role secret', and then any of "+
				"keys=PREFIX,PREFIX max-sessions=N max-holds=N max-ttl=D victims=NAME,NAME, with no blank around =", i+1)
		}
		for strings.HasSuffix(value, ",") && i+1 < len(words) && !strings.Contains(words[i+1], "=") {
			i++
			value += words[i]
		}
		if slices.ContainsFunc(strings.Split(value, ","), isOption) {
			return token, fmt.Errorf("%s: put a blank between two options", name)
		}
		if err := tokenOptions[name](&token, value); err != nil {
			return token, fmt.Errorf("%s: %w", name, err)
		}
	}
	return token, err
}

// addItems refuses an empty list. Taken as absent, an unset variable would lift a limit.
func addItems(list *[]string, value string) error {
	items := strings.FieldsFunc(value, func(r rune) bool { return r == ',' })
	switch {
	case len(items) == 0:
		return errors.New("the list is empty")
	case !utf8.ValidString(value):
		return errors.New("it is not UTF-8")
	case strings.ContainsAny(value, "\"'“”‘’;") || value[0] == '[':
		return errors.New("separate its items with commas, and leave out quotes and brackets")
	}
	*list = append(*list, items...)
	return nil
}

func addPrefixes(list *[]string, value string) error {
	if strings.Contains(value, "*") {
		return errors.New("these are prefixes, not patterns: leave out the *")
	}
	return addItems(list, value)
}

func setCount(count *int64, value string) error {
	parsed, err := strconv.ParseInt(strings.TrimSuffix(value, ","), 10, 64)
	switch {
	case *count != 0:
		return errTwice
	case err != nil || parsed < 1:
		return errors.New("give a whole number from 1, in digits only")
	}
	*count = parsed
	return nil
}

func setTTL(ttl *wire.Duration, value string) error {
	if *ttl != 0 {
		return errTwice
	}
	if err := ttl.UnmarshalText([]byte(strings.TrimSuffix(value, ","))); err != nil || *ttl < wire.MinTTL {
		return errors.New("give 1s or more, with a unit, such as 30s or 5m")
	}
	return nil
}

// rejoinLists undoes the split of --tokens at the commas within an option. What has the
// form of a token is never taken for a prefix, or a mistake would show its secret.
func rejoinLists(items []string) (tokens []string) {
	inOption := false
	for _, item := range items {
		words := strings.Fields(item)
		if len(words) == 0 {
			continue
		}
		beginsToken := strings.Count(strings.TrimRight(words[0], ":"), ":") > 1 || len(words) > 1 && !isOption(words[1])
		switch {
		case !inOption || beginsToken:
			tokens = append(tokens, item)
		case isOption(words[0]):
			tokens[len(tokens)-1] += " " + item
		default:
			tokens[len(tokens)-1] += "," + item
		}
		inOption = slices.ContainsFunc(strings.Fields(tokens[len(tokens)-1]), isOption)
	}
	return tokens
}
