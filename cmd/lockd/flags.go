package main

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/api/wire"
)

// settingName gives the one spelling of a flag's or setting's name.
func settingName(name string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "_", "-"))
}

// setFlag gives a flag a value that did not come from the command line.
func setFlag(flag *pflag.Flag, value string) error {
	if err := flag.Value.Set(value); err != nil {
		return explainValue(flag, value, err)
	}
	flag.Changed = true
	return nil
}

// explainValue replaces strconv's words with some that say what to type.
func explainValue(flag *pflag.Flag, value string, err error) error {
	switch kind := flag.Value.Type(); {
	case kind == "bool":
		return fmt.Errorf("%.40q is neither true nor false", value)
	case strings.Contains(kind, "int"):
		return fmt.Errorf("%.40q is not a whole number in range", value)
	}
	return err
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s: %w", bad.GetFlag().Name, explainValue(bad.GetFlag(), bad.GetValue(), bad.Unwrap()))
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if unknown.GetSpecifiedShortnames() != "" {
			// pflag would quote the whole word, and -token=SECRET is such a word.
			return fmt.Errorf("unknown flag: -%s; long flags begin with two dashes", unknown.GetSpecifiedName())
		}
		if near := nearestFlag(cmd.Flags(), unknown.GetSpecifiedName()); near != "" {
			return fmt.Errorf("%w; did you mean --%s?", err, near)
		}
	}
	return err
}

// nearestFlag returns the flag that name most likely stands for, or "".
func nearestFlag(flags *pflag.FlagSet, name string) string {
	// cobra exports its edit distance only as suggestions among commands.
	parent := &cobra.Command{SuggestionsMinimumDistance: 1}
	flags.VisitAll(func(flag *pflag.Flag) {
		parent.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
	})
	for ; parent.SuggestionsMinimumDistance <= 2; parent.SuggestionsMinimumDistance++ {
		if near := parent.SuggestionsFor(settingName(name)); len(near) > 0 {
			return near[0]
		}
	}
	return ""
}

// durationVar adds a flag that reads a duration as the API does, and refuses a
// negative one. The default is what *d holds.
func durationVar(flags *pflag.FlagSet, d *time.Duration, name, usage string) {
	flags.Var((*durationValue)(d), name, usage)
}

type durationValue time.Duration

func (d *durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "0" // which help does not show as a default
	}
	return time.Duration(*d).String()
}

func (d *durationValue) Set(text string) error {
	var parsed wire.Duration
	if err := parsed.UnmarshalText([]byte(text)); err != nil {
		return err
	}
	if parsed < 0 {
		return fmt.Errorf("%v is negative", parsed)
	}
	*d = durationValue(parsed)
	return nil
}

// listVar adds a flag that can be repeated, and whose values can be separated
// by commas or line ends. It never fails, so it never quotes a secret.
func listVar(flags *pflag.FlagSet, items *[]string, name, usage string) {
	flags.Var((*listValue)(items), name, usage)
}

type listValue []string

func (l *listValue) Type() string   { return "list" }
func (l *listValue) String() string { return "" }

func (l *listValue) Set(text string) error {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		item = strings.TrimSpace(item)
		if item != "" {
			*l = append(*l, item)
		}
	}
	return nil
}

// urlsVar is listVar for URLs, which may have commas of their own: a comma
// separates two only if a scheme follows it.
func urlsVar(flags *pflag.FlagSet, urls *[]string, name, usage string) {
	flags.Var(urlsValue{(*listValue)(urls)}, name, usage)
}

type urlsValue struct{ *listValue }

func (u urlsValue) Set(text string) error {
	text = regexp.MustCompile(`(?i),(https?://|\s|$)`).ReplaceAllString(text, " $1")
	*u.listValue = append(*u.listValue, strings.Fields(text)...)
	return nil
}

// ownerFlag adds --owner to a listing of some things.
func ownerFlag(cmd *cobra.Command, things string) *string {
	return cmd.Flags().String("owner", "", "only the "+things+" of the token with this `NAME`")
}

// jsonFlag adds --json to a command.
func jsonFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON, for scripts")
}
