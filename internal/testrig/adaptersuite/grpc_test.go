package adaptersuite

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/lockd/lockd/client"
	"github.com/lockd/lockd/client/lockdgrpc"
	"github.com/lockd/lockd/internal/testrig/testenv"
)

// window is how much a locker takes in of the messages that it never reads.
const window = 1 << 16

// locker returns a connection to a service that locks key once ready is closed.
func locker(t *testing.T, key string, ready <-chan struct{}) *grpc.ClientConn {
	options := append(lockdgrpc.ServerOptions(billing), grpc.StaticStreamWindowSize(window))
	return dial(t, serveGRPC(t, after(ready, holding(billing, key, nothing)), options...), lockdgrpc.DialOptions()...)
}

func TestAStreamIsNoWaitBetweenItsMessages(t *testing.T) {
	for name, step := range map[string]func(grpc.ClientStream, any) error{
		"once it is open": func(grpc.ClientStream, any) error { return nil },
		"after a send":    grpc.ClientStream.SendMsg,
		"after a receive": grpc.ClientStream.RecvMsg,
	} {
		t.Run(name, func(t *testing.T) {
			key, stepped := newKey(), make(chan struct{})
			noVictim(t, key, func(ctx context.Context, meanwhile func()) {
				stream, err := open(ctx, locker(t, key, stepped))
				testenv.Check(t, err)
				testenv.Check(t, step(stream, &emptypb.Empty{}))
				close(stepped)
				meanwhile()
			})
		})
	}
}

func TestASenderDoesNotEndTheReceiversWait(t *testing.T) {
	key, sent := newKey(), make(chan struct{})
	finalDeadlock(t, key, func(ctx context.Context) error {
		stream, err := open(ctx, locker(t, key, sent))
		testenv.Check(t, err)
		testenv.Check(t, stream.RecvMsg(&emptypb.Empty{}))
		go func() {
			defer close(sent)
			testenv.Eventually(t, "the wait is declared", func() bool { return len(waitsOfHolder(t, key)) > 0 })
			_ = stream.SendMsg(&emptypb.Empty{}) // the receiver hears of a failure
		}()
		return drain(stream)
	})
}

func TestASendThatBlocksIsAWait(t *testing.T) {
	key, full := newKey(), make(chan struct{})
	finalDeadlock(t, key, func(ctx context.Context) error {
		stream, err := open(ctx, locker(t, key, full))
		testenv.Check(t, err)
		testenv.Check(t, stream.SendMsg(wrapperspb.Bytes(make([]byte, 8*window)))) // a first message is always taken
		close(full)
		return stream.SendMsg(&emptypb.Empty{})
	})
}

func TestTheOptionsGoWithOtherInterceptorsAndMetadata(t *testing.T) {
	var seen atomic.Int32
	tag := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, options ...grpc.CallOption) error {
		return next(metadata.AppendToOutgoingContext(ctx, "tag", "x"), method, request, reply, conn, options...)
	}
	count := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		seen.Add(int32(len(metadata.ValueFromIncomingContext(ctx, "tag"))))
		return next(ctx, request)
	}
	key := newKey()
	address := serveGRPC(t, holding(billing, key, nothing),
		append(lockdgrpc.ServerOptions(billing), grpc.UnaryInterceptor(count), grpc.ChainUnaryInterceptor(count))...)
	conn := dial(t, address, append(lockdgrpc.DialOptions(), grpc.WithUnaryInterceptor(tag), grpc.WithChainUnaryInterceptor(tag))...)
	finalDeadlock(t, key, unary(conn))
	if seen.Load() != 4 {
		t.Fatalf("two interceptors saw %d tags, want two each", seen.Load())
	}
}

func TestAMalformedOrSpentIDHarmsNobody(t *testing.T) {
	for name, options := range map[string][]grpc.ServerOption{
		"lockdgrpc": lockdgrpc.ServerOptions(billing),
		"otelgrpc":  {unsampled.serverOption(billing)},
	} {
		t.Run(name, func(t *testing.T) {
			key, spent := newKey(), make(chan string, 1)
			eavesdropper := dial(t, serveGRPC(t, func(ctx context.Context) error {
				spent <- metadata.ValueFromIncomingContext(ctx, client.CallHeader)[0]
				return nil
			}), lockdgrpc.DialOptions()...)
			stranger := dial(t, serveGRPC(t, holding(billing, key, nothing), options...))
			var answers []<-chan error
			noVictim(t, key, func(ctx context.Context, meanwhile func()) {
				testenv.Check(t, unary(eavesdropper)(ctx))
				id := <-spent
				for _, ids := range [][]string{{id}, {id, id}, {""}, {"x"}, {id + "0"}, {strings.Repeat("f", 4096)}} {
					sent := metadata.NewOutgoingContext(patient(t), metadata.MD{"lockd-call": ids})
					answers = append(answers, later(sent, unary(stranger)), later(sent, streaming(stranger)))
				}
				meanwhile()
			})
			for _, answer := range answers {
				testenv.Check(t, <-answer)
			}
		})
	}
}

func TestCopiedMetadataDoesNotPassAnIDOn(t *testing.T) {
	for name, options := range map[string][]grpc.DialOption{
		"lockdgrpc": lockdgrpc.DialOptions(),
		"otelgrpc":  {unsampled.dialOption()},
	} {
		t.Run(name, func(t *testing.T) {
			id, got := strings.Repeat("a", 32), make(chan metadata.MD, 1)
			conn := dial(t, serveGRPC(t, func(ctx context.Context) error {
				sent, _ := metadata.FromIncomingContext(ctx)
				got <- sent
				return nil
			}), options...)
			ctx := metadata.AppendToOutgoingContext(patient(t), client.CallHeader, id, "tag", "x")
			for _, call := range []work{unary(conn), streaming(conn), holding(orders, newKey(), unary(conn)), holding(orders, newKey(), streaming(conn))} {
				testenv.Check(t, call(ctx))
				if sent := <-got; slices.Contains(sent.Get(client.CallHeader), id) || len(sent.Get("tag")) != 1 {
					t.Fatalf("sent %v", sent)
				}
			}
		})
	}
}
