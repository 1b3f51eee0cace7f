// Package adaptersuite tests lockdgrpc and lockdotel against real nodes. It is a module
// of its own, so that neither the adapters nor the server require the other's libraries.
//
// Its libraries are part of the workspace. Choose versions of them that raise none of
// the server's.
package adaptersuite
