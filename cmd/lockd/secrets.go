package main

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/lockd/lockd/api"
)

// Errors in this file give a place and never the text found there, since any
// part of a malformed line may be the secret.

// tokenSources say where a node's API tokens come from.
type tokenSources struct {
	inline []string
	file   string
}

func (s tokenSources) load() ([]api.Token, error) {
	var tokens []api.Token
	for i, text := range rejoinLists(s.inline) {
		token, err := parseToken(text)
		if err != nil {
			return nil, fmt.Errorf("--tokens: token %d: %w", i+1, err)
		}
		tokens = append(tokens, token)
	}
	if s.file == "" {
		return tokens, nil
	}
	text, err := readText(s.file)
	if err != nil {
		return nil, fmt.Errorf("--tokens-file: %w", err)
	}
	for number, line := range entries(text) {
		token, err := parseToken(line)
		if err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", s.file, number, err)
		}
		tokens = append(tokens, token)
	}
	// No tokens would mean an open API, which whoever named a file did not want.
	if len(tokens) == 0 {
		return nil, fmt.Errorf("%s holds no token; add one with: lockd keygen token admin --role operator >> %[1]s", s.file)
	}
	return tokens, nil
}

// withLines returns items, and then the entries of the file that flag names.
func withLines(items []string, flag, path string) ([]string, error) {
	if path == "" {
		return items, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	all := slices.Clone(items)
	for _, line := range entries(text) {
		all = append(all, line)
	}
	if len(all) == len(items) {
		return nil, fmt.Errorf("%s: %s is empty", flag, path)
	}
	return all, nil
}

// entries yields the lines that say something, with their numbers. A comment
// runs from a word that begins with # to the end of its line.
func entries(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
		for i, line := range strings.Split(text, "\n") {
			words := strings.Fields(line)
			if comment := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); comment >= 0 {
				words = words[:comment]
			}
			if len(words) > 0 && !yield(i+1, strings.Join(words, " ")) {
				return
			}
		}
	}
}
