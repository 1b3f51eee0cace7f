package client

import (
	"bufio"
	"io"
	"net/http"
	"sync"
)

const socketBufferBytes = 64 << 10

// cork lies between a WebSocket and its connection. The WebSocket library reads
// and writes 4 KiB at a time, which would split a large batch into many system
// calls and wake the node for each.
type cork struct {
	transport http.RoundTripper
	socket    io.ReadWriteCloser
	reader    *bufio.Reader

	mu      sync.Mutex // the library answers pings from the reading goroutine
	writer  *bufio.Writer
	holding bool
}

// RoundTrip makes the handshake, and takes the place of the upgraded connection.
func (c *cork) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if socket, upgraded := response.Body.(io.ReadWriteCloser); upgraded {
		c.socket = socket
		c.reader = bufio.NewReaderSize(socket, socketBufferBytes)
		c.writer = bufio.NewWriterSize(socket, socketBufferBytes)
		response.Body = c
	}
	return response, nil
}

func (c *cork) Read(p []byte) (int, error) { return c.reader.Read(p) }
func (c *cork) Close() error               { return c.socket.Close() }

func (c *cork) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.writer.Write(p)
	if err == nil && !c.holding {
		err = c.writer.Flush()
	}
	return n, err
}

// together sends what write writes in one piece.
func (c *cork) together(write func() error) error {
	c.mu.Lock()
	c.holding = true
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holding = false
	if err != nil {
		return err
	}
	return c.writer.Flush()
}
