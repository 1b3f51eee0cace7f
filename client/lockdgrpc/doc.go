// Package lockdgrpc lets lockd find deadlocks that run through gRPC calls. It takes
// one line at each end:
//
//	conn, err := grpc.NewClient(target, append(lockdgrpc.DialOptions(), yours...)...)
//	server := grpc.NewServer(append(lockdgrpc.ServerOptions(c), yours...)...)
//
// The session in a call's context then waits for whatever Do the handler runs with
// its own context. A unary call is a wait until it returns. A stream is one only
// while the caller is blocked in it. If the caller becomes a victim, its call is
// cancelled and its Do reruns.
//
// The options are chained interceptors, so they go with any others. Put
// ServerOptions after an interceptor that moves to another goroutine.
package lockdgrpc
