package lockdgrpc

import (
	"context"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/lockd/lockd/client"
)

// callKey is the metadata that carries a call's id.
var callKey = strings.ToLower(client.CallHeader)

// DialOptions returns options under which the session in a call's context waits for
// the answer.
func DialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(invoke), grpc.WithChainStreamInterceptor(openStream)}
}

func invoke(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
	ctx, call := begin(ctx, method)
	defer call.End()
	return next(ctx, method, request, reply, conn, options...)
}

func openStream(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, options ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, call := begin(ctx, method)
	call.Pause() // opening a stream does not wait for its handler
	stream, err := next(ctx, desc, conn, method, options...)
	if err != nil || call == nil {
		call.End()
		return stream, err
	}
	return &clientStream{ClientStream: stream, call: call, oneAnswer: !desc.ServerStreams}, nil
}

// begin begins a call, and puts its id in the metadata. Any id that is there already
// was copied from a request whose caller does not wait for this one, and is dropped.
func begin(ctx context.Context, method string) (context.Context, *client.Call) {
	ctx, call := client.BeginCall(ctx, strings.TrimPrefix(method, "/"))
	if sent, _ := metadata.FromOutgoingContext(ctx); sent[callKey] != nil {
		delete(sent, callKey)
		ctx = metadata.NewOutgoingContext(ctx, sent)
	}
	if call != nil {
		ctx = metadata.AppendToOutgoingContext(ctx, callKey, call.ID())
	}
	return ctx, call
}
