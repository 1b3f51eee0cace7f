// Package deploy holds nothing to import. Its tests check the files in this directory,
// and docs/operations.md, against the programs that will read them.
package deploy
