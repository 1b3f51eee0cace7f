package main

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxTextBytes bounds a file of settings, secrets or certificates.
const maxTextBytes = 1 << 20

// decoded reads text as editors and shells save it: UTF-8, or whatever its
// byte order mark says.
func decoded(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(decoded(file), maxTextBytes+1))
	if len(text) > maxTextBytes {
		return "", fmt.Errorf("%s is larger than the limit of 1 MiB", path)
	}
	return string(text), err
}
