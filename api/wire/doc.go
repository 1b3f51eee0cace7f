// Package wire holds the types that lockd's server and its clients share: the
// JSON documents of the REST API, and the calls and answers that REST and the
// client stream both turn into. It imports nothing of the server.
package wire
