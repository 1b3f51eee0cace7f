// Package dashboard serves lockd's web dashboard from files in the binary. It is
// part of the server, and not meant for importing.
//
// The dashboard is a client of the REST API like any other: these files are
// public and hold no data, and every call that the page makes carries the
// user's token. Its source is in web, and dist is the bundle built from it,
// which is committed so that building lockd needs no Node.js.
package dashboard
