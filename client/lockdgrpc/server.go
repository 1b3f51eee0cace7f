package lockdgrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/lockd/lockd/client"
)

// ServerOptions returns options under which handlers serve the calls that are made
// with DialOptions. Every call is then a piece of work, as under Client.Handler.
func ServerOptions(c *client.Client) []grpc.ServerOption {
	unary := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (reply any, err error) {
		client.Serve(ctx, c, callIn(ctx), func(ctx context.Context) { reply, err = next(ctx, request) })
		return reply, err
	}
	streaming := func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) (err error) {
		client.Serve(stream.Context(), c, callIn(stream.Context()), func(ctx context.Context) { err = next(service, serverStream{stream, ctx}) })
		return err
	}
	return []grpc.ServerOption{grpc.ChainUnaryInterceptor(unary), grpc.ChainStreamInterceptor(streaming)}
}

// callIn returns the id that a request serves, or nothing.
func callIn(ctx context.Context) string {
	if ids := metadata.ValueFromIncomingContext(ctx, callKey); len(ids) == 1 {
		return ids[0]
	}
	return ""
}

type serverStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s serverStream) Context() context.Context { return s.ctx }
