package main

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

// applyConfigFile sets, from a YAML file, each flag that is not yet set.
func applyConfigFile(flags *pflag.FlagSet, path string) error {
	text, err := readText(path)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	if err := applyConfig(flags, text); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func applyConfig(flags *pflag.FlagSet, text string) error {
	entries, err := parseConfig(text)
	if err != nil {
		return err
	}
	lines := make(map[*pflag.Flag]int)
	for i := 0; i < len(entries); i += 2 {
		key, value := entries[i], entries[i+1]
		name := settingName(key.Value)
		flag := flags.Lookup(name)
		switch {
		case flag == nil || name == "config" || name == "help":
			err = unknownSetting(flags, key.Value)
		case lines[flag] != 0:
			err = fmt.Errorf("%s was already set on line %d", name, lines[flag])
		case !flag.Changed:
			err = applySetting(flag, value)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", key.Line, err)
		}
		lines[flag] = key.Line
	}
	return nil
}

// parseConfig returns the file's keys and values, in turn.
func parseConfig(text string) ([]*yaml.Node, error) {
	// Text copied from a web page has no-break spaces, which YAML takes for letters.
	text = strings.ReplaceAll(text, "\u00a0", " ")
	var entries []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return entries, nil
		} else if err != nil {
			// The parser quotes a word that begins with *, which may be a secret.
			cause := regexp.MustCompile(`^yaml: |'.{2,}' referenced`).ReplaceAllString(err.Error(), "")
			return nil, fmt.Errorf("this is not valid YAML: %s", strings.TrimSpace(cause))
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
			return nil, fmt.Errorf("line %d: each setting must read 'name: value', with a space after the colon", root.Line)
		}
		entries = append(entries, root.Content...)
	}
}

func unknownSetting(flags *pflag.FlagSet, name string) error {
	if near := nearestFlag(flags, strings.TrimLeft(name, "-")); near != "" && near != "config" && near != "help" {
		return fmt.Errorf("unknown setting %.40q; did you mean %s?", name, near)
	}
	return fmt.Errorf("unknown setting %.40q; the settings are named like the flags", name)
}

func applySetting(flag *pflag.Flag, value *yaml.Node) error {
	items := []*yaml.Node{value}
	value = unalias(value)
	if value.Kind == yaml.SequenceNode && flag.Value.Type() == "list" {
		items = value.Content
	}
	for _, item := range items {
		item = unalias(item)
		if item.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s takes plain text here, not a list or nested settings; quote a value that has brackets or ': ' in it", flag.Name)
		}
		text := strings.TrimSpace(item.Value)
		if item.Tag == "!!null" || text == "" {
			continue
		}
		if err := setFlag(flag, text); err != nil {
			return fmt.Errorf("%s: %w", flag.Name, err)
		}
	}
	return nil
}

func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
