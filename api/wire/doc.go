// Package wire has the types and limits that lockd's server and its clients share:
// the JSON documents of REST, and the calls and answers of the client stream. It
// is meant for importing, and is a module of its own that needs only Go 1.23.
//
// In MessagePack, a record is a map or an array, and either can gain a field. An
// array gains one only at its end, and zero must mean what its absence did. A
// decoder skips the fields that it does not know, and leaves alone those that
// are missing, so a value must be cleared before it is decoded into again.
package wire
