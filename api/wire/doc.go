// Package wire has the types and limits of lockd's API. Programs may import it:
// the client's calls take and return these types.
//
// In MessagePack, a record is a map or an array, and either can gain a field. An
// array gains one only at its end, and zero must mean what its absence did. A
// decoder skips the fields that it does not know, and leaves alone those that
// are missing, so a value must be cleared before it is decoded into again.
package wire
