package peer

import (
	"context"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/lockd/lockd/api/wire"
	"github.com/lockd/lockd/internal/platform/datadir"
)

// A datagram starts with its sender's cluster and its addressee, or zeros.
// Gossip goes on writing to the dead, whose address a stranger may have taken.
const envelopeSize = 8 + 4

// ParseID reads what wire.NodeID's String wrote, which is a node's name in
// gossip and in Raft. Anything else is 0.
func ParseID(text string) wire.NodeID {
	id, err := strconv.ParseUint(text, 16, 32)
	if err != nil {
		return 0
	}
	return wire.NodeID(id)
}

// CarryGossip sets config up to gossip through the port, under the node's id.
func (p *Port) CarryGossip(config *memberlist.Config) {
	transport := gossipTransport{p, make(chan *memberlist.Packet)}
	config.Name, config.Transport, config.Keyring = p.self.ID.String(), transport, p.keys.gossip
	config.UDPBufferSize -= envelopeSize
	p.running.Go(transport.receive)
}

type gossipTransport struct {
	port    *Port
	packets chan *memberlist.Packet
}

var _ memberlist.NodeAwareTransport = gossipTransport{}

func (t gossipTransport) receive() {
	buffer := make([]byte, 64<<10)
	for p := t.port; p.ctx.Err() == nil; {
		n, from, err := p.udp.ReadFromUDP(buffer)
		if err != nil || n <= envelopeSize {
			continue
		}
		theirs, ours := datadir.ClusterID(binary.BigEndian.Uint64(buffer)), p.config.Dir.Cluster()
		to := wire.NodeID(binary.BigEndian.Uint32(buffer[8:]))
		if theirs != ours && theirs != 0 && ours != 0 || to != p.self.ID && to != 0 {
			continue
		}
		select {
		case t.packets <- &memberlist.Packet{Buf: slices.Clone(buffer[envelopeSize:n]), From: from, Timestamp: time.Now()}:
		case <-p.ctx.Done():
		}
	}
}

func (t gossipTransport) WriteToAddress(data []byte, to memberlist.Address) (time.Time, error) {
	addr, err := netip.ParseAddrPort(to.Addr)
	if err != nil {
		return time.Time{}, err
	}
	packet := binary.BigEndian.AppendUint64(make([]byte, 0, envelopeSize+len(data)), uint64(t.port.config.Dir.Cluster()))
	packet = binary.BigEndian.AppendUint32(packet, uint32(ParseID(to.Name)))
	_, err = t.port.udp.WriteToUDPAddrPort(append(packet, data...), addr)
	return time.Now(), err
}

func (t gossipTransport) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	addr, err := netip.ParseAddrPort(to.Addr)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(t.port.ctx, timeout)
	defer cancel()
	conn, _, err := t.port.DialAddr(ctx, addr, ParseID(to.Name), Gossip)
	return conn, err
}

func (t gossipTransport) WriteTo(data []byte, addr string) (time.Time, error) {
	return t.WriteToAddress(data, memberlist.Address{Addr: addr})
}

func (t gossipTransport) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	return t.DialAddressTimeout(memberlist.Address{Addr: addr}, timeout)
}

func (t gossipTransport) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	addr := t.port.self.Addr
	return addr.Addr().AsSlice(), int(addr.Port()), nil
}

func (t gossipTransport) PacketCh() <-chan *memberlist.Packet { return t.packets }

func (t gossipTransport) StreamCh() <-chan net.Conn { return t.port.Incoming(Gossip) }

// Shutdown leaves the sockets to Port.Close.
func (t gossipTransport) Shutdown() error { return nil }
