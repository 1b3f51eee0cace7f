// Package api serves one node over HTTP: REST, server-sent events, the client
// stream and the dashboard. It is part of the server, and not meant for importing:
// programs use the packages client and api/wire.
//
// It keeps no lock state. REST and the stream both turn what they receive into
// a wire.Call, validate it, mark it with the caller's name, and hand it to a
// Backend, so an operation means the same whichever way it arrives.
//
// One table of routes drives the router, the access checks and the OpenAPI
// document, which therefore cannot disagree.
package api
