package peer

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"
)

// DefaultPort is the cluster port of an address that names none.
const DefaultPort = 7401

const lookupTimeout = 5 * time.Second

// bind opens TCP and UDP on one port number.
func bind(addr string) (net.Listener, *net.UDPConn, error) {
	_, port, _ := net.SplitHostPort(addr)
	for attempt := 0; ; attempt++ {
		tcp, err := net.Listen("tcp", addr)
		if err != nil {
			return nil, nil, err
		}
		udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(tcp.Addr().(*net.TCPAddr).AddrPort()))
		if err == nil {
			return tcp, udp, nil
		}
		tcp.Close()
		// A number that the system picked for TCP may be taken for UDP.
		if port != "0" || attempt == 20 {
			return nil, nil, err
		}
	}
}

// SplitAddr reads HOST or HOST:PORT.
func SplitAddr(addr string, defaultPort uint16) (host string, port uint16, err error) {
	addr = strings.TrimSpace(addr)
	host, number, err := net.SplitHostPort(addr)
	if err != nil {
		host, number = strings.Trim(addr, "[]"), "0"
	}
	parsed, errPort := strconv.ParseUint(number, 10, 16)
	_, errIP := netip.ParseAddr(host)
	if errPort != nil || host == "" || errIP != nil && strings.ContainsAny(host, ":/ ,") {
		return "", 0, fmt.Errorf("%q is not the address of a cluster port: write HOST:PORT, such as 10.0.0.1:%d", addr, DefaultPort)
	}
	return host, cmp.Or(uint16(parsed), defaultPort), nil
}

// Resolve returns every address that HOST or HOST:PORT stands for, IPv4 first.
func Resolve(ctx context.Context, addr string, defaultPort uint16) ([]netip.AddrPort, error) {
	host, port, err := SplitAddr(addr, defaultPort)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	addrs := make([]netip.AddrPort, len(ips))
	for i, ip := range ips {
		addrs[i] = netip.AddrPortFrom(ip.Unmap(), port)
	}
	slices.SortFunc(addrs, netip.AddrPort.Compare)
	return addrs, err
}

// advertised returns the address to give other nodes. Gossip needs a literal one.
func advertised(advertise string, bound *net.TCPAddr) (netip.AddrPort, error) {
	addr := netip.AddrPortFrom(bound.AddrPort().Addr().Unmap(), uint16(bound.Port))
	if advertise != "" {
		addrs, err := Resolve(context.Background(), advertise, addr.Port())
		if err != nil {
			return addr, fmt.Errorf("--advertise: %w", err)
		}
		addr = reachable(advertise, addrs, addr.Addr())
	}
	if !addr.Addr().IsUnspecified() {
		return addr, nil
	}
	own, err := net.InterfaceAddrs()
	if err != nil {
		return addr, fmt.Errorf("find this machine's address (or set --advertise): %w", err)
	}
	ip := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	for _, candidate := range own {
		prefix, _ := netip.ParsePrefix(candidate.String())
		if next := prefix.Addr(); next.IsGlobalUnicast() && (ip.IsLoopback() || ip.Is6() && next.Is4()) {
			ip = next
		}
	}
	return netip.AddrPortFrom(ip, addr.Port()), nil
}

// reachable picks among the addresses of a name. Many systems map their own host
// name to loopback, which would send every other node to itself; the address
// that the port is bound to is then the better guess.
func reachable(name string, addrs []netip.AddrPort, bound netip.Addr) netip.AddrPort {
	if at := slices.IndexFunc(addrs, func(a netip.AddrPort) bool { return !a.Addr().IsLoopback() }); at >= 0 {
		return addrs[at]
	}
	host, port, _ := SplitAddr(name, addrs[0].Port())
	if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") {
		return addrs[0]
	}
	return netip.AddrPortFrom(bound, port)
}
