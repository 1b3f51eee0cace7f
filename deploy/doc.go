// Package deploy holds no code. Its tests check the files in this directory,
// and docs/operations.md, against the programs that will read them.
package deploy
