package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// pageSize is how much of a listing one request asks for.
const pageSize = 1000

// listing is a collection that the API serves in pages, such as the locks.
type listing[T any] struct {
	name     string // of the list in the API's answer
	limit    uint   // 0 is all
	page     func(size int, cursor string) (items []T, next string, err error)
	tabulate func([]T) table
}

// fetch follows the pages, and returns the cursor of what is left.
func (l listing[T]) fetch() (items []T, next string, err error) {
	for items = []T{}; ; {
		size := uint(pageSize)
		if l.limit > 0 {
			size = min(size, l.limit-uint(len(items)))
		}
		var more []T
		more, next, err = l.page(int(size), next)
		if err != nil {
			return nil, "", err
		}
		items = append(items, more...)
		if next == "" || l.limit > 0 && uint(len(items)) >= l.limit {
			return items, next, nil
		}
	}
}

// print writes the listing as one page of the API's, or as a table.
func (l listing[T]) print(cmd *cobra.Command, asJSON bool) error {
	items, next, err := l.fetch()
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(cmd.OutOrStdout(), map[string]any{l.name: items, "next": next})
	case len(items) == 0:
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "No %s.\n", l.name)
		return err
	}
	err = l.tabulate(items).print(cmd.OutOrStdout())
	if next != "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "There are more %s: --limit 0 lists them all.\n", l.name)
	}
	return err
}
