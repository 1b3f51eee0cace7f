package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/lockd/lockd/api/wire"
)

// A journal file is a line that gives its format, and then frames. A frame is the
// length of its body, the CRC-32C of those four bytes, the CRC-32C of the body,
// and the body. Numbers are big-endian.
//
// The first body is a Provenance in MessagePack. Each later one is one of these:
//
//   - a Record in MessagePack
//   - a stamp: the byte 0xd3, and the time of the write that it begins
//   - nothing, which ends a file that was synced at a clean stop
//
// Format 1 has no stamps, and its first body is the machine's boot id as text.
const (
	magic       = "lockd journal "
	format      = 2
	frameHeader = 12
	stampTag    = 0xd3

	// StampSize is the length of a stamp's frame.
	StampSize = frameHeader + 9
	// StampSlack is how long after its stamp a write may reach the file.
	StampSlack = wire.Duration(3 * time.Millisecond)
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	// ErrUnusable is the error for a file of which nothing can be believed.
	ErrUnusable = errors.New("the journal is damaged, or was not synced when the machine went down")
	// ErrNewerFormat is the error for a journal that a later release wrote.
	ErrNewerFormat = errors.New("the journal is in a format that this release does not know; run the release that wrote it, or a later one")
)

// beginFrame leaves room for a frame's header. endFrame fills it in.
func beginFrame(b []byte) []byte { return append(b, make([]byte, frameHeader)...) }

func endFrame(b []byte, start int) []byte {
	frame := b[start:]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.BigEndian.PutUint32(frame[4:], crc32.Checksum(frame[:4], castagnoli))
	binary.BigEndian.PutUint32(frame[8:], crc32.Checksum(frame[frameHeader:], castagnoli))
	return b
}

// AppendHead appends the start of a file.
func AppendHead(b []byte, p Provenance) []byte {
	b = fmt.Appendf(b, "%s%d\n", magic, format)
	framed, _ := p.MarshalMsg(beginFrame(b)) // encoding to memory cannot fail
	return endFrame(framed, len(b))
}

// AppendStamp appends the frame that begins a write.
func AppendStamp(b []byte, now wire.Instant) []byte {
	return endFrame(binary.BigEndian.AppendUint64(append(beginFrame(b), stampTag), uint64(now)), len(b))
}

// AppendCleanStop appends the frame that tells that all before it is synced.
func AppendCleanStop(b []byte) []byte { return endFrame(beginFrame(b), len(b)) }

func appendRecord(b []byte, record *Record) []byte {
	framed, _ := record.MarshalMsg(beginFrame(b)) // encoding to memory cannot fail
	return endFrame(framed, len(b))
}

// Found is what the system says of a file that is about to be read.
type Found struct {
	Provenance
	BootID  string       // which is all that format 1 has of a Provenance
	Changed wire.Instant // when it was last written or otherwise touched; 0 if not known
}

// Read replays a journal file, and says how far it can be trusted. That is
// already noted on each copy.
func Read(file io.Reader, found Found) (*Store, Trust, error) {
	r := bufio.NewReader(file)
	version, err := readFormatLine(r)
	if err != nil {
		return nil, 0, err
	}
	head, err := readFrame(r)
	if errors.Is(err, io.EOF) {
		err = ErrUnusable
	}
	if err != nil {
		return nil, 0, err
	}
	var c contents
	if err := c.read(r); err != nil {
		return nil, 0, err
	}
	trust, usable := c.judge(version, head, found)
	if !usable {
		return nil, 0, ErrUnusable
	}
	c.store.Doubt(trust)
	return &c.store, trust, nil
}

// contents is what the frames of a file come to.
type contents struct {
	store Store
	stamp wire.Instant // the last
	clean bool         // it ends as a clean stop does
	// stampTorn tells that the last write failed before it had even given its time.
	stampTorn bool
	damaged   bool // reading stopped at a frame that is wrong
}

func (c *contents) read(r io.Reader) error {
	for !c.damaged {
		body, err := readFrame(r)
		var record Record
		switch {
		case errors.Is(err, io.EOF):
			c.stampTorn = len(body) > 0 && len(body) < StampSize
			return nil
		case errors.Is(err, ErrUnusable):
			c.damaged = true
		case err != nil:
			return err
		case len(body) == 0:
		case len(body) == StampSize-frameHeader && body[0] == stampTag:
			c.stamp = wire.Instant(binary.BigEndian.Uint64(body[1:]))
		case record.decode(body):
			c.store.Apply(&record)
		default:
			c.damaged = true
		}
		c.clean = len(body) == 0 && !c.damaged
	}
	return nil
}

// judge tells what has become of a file since it was written. Most writes are
// never synced, so only the kernel's cache vouches for them.
func (c *contents) judge(version int, head []byte, found Found) (trust Trust, usable bool) {
	if version == 1 {
		return Whole, !c.damaged && (c.clean || found.BootID != "" && found.BootID == string(head))
	}
	var written Provenance
	if _, err := written.UnmarshalMsg(head); err != nil {
		return 0, false
	}
	cacheLost := !c.clean && (found.Cache == "" || found.Cache != written.Cache)
	switch {
	case c.damaged && !cacheLost:
		// A loss of power can leave anything after the last sync. Other damage may
		// hide a record that counted.
		return 0, false
	case written.File != found.File: //plant:false copied-file-is-trusted
		return Restored, true
	case cacheLost: //plant:false unsynced-file-is-trusted
		return SyncedOnly, true
	case !c.clean && !c.stampTorn && found.Changed > c.stamp.Add(StampSlack):
		return Restored, true // something else wrote to it last
	}
	return Whole, true
}

// readFrame returns io.EOF at the end of the file, and for a last frame that is
// cut short: a process that dies in a write leaves just that, and had not yet
// acknowledged it. The bytes that there are of such a frame come with the error.
func readFrame(r io.Reader) ([]byte, error) {
	var header [frameHeader]byte
	n, err := io.ReadFull(r, header[:])
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return header[:n], io.EOF
	} else if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[:])
	if binary.BigEndian.Uint32(header[4:]) != crc32.Checksum(header[:4], castagnoli) {
		return nil, ErrUnusable
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(length)))
	switch {
	case err != nil:
		return nil, err
	case len(body) < int(length):
		return append(header[:], body...), io.EOF
	case binary.BigEndian.Uint32(header[8:]) != crc32.Checksum(body, castagnoli):
		return nil, ErrUnusable
	}
	return body, nil
}

func readFormatLine(r *bufio.Reader) (version int, err error) {
	line, err := r.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return 0, err
	}
	_, err = fmt.Sscanf(string(line), magic+"%d\n", &version)
	switch {
	case err != nil, version < 1, string(line) != fmt.Sprintf("%s%d\n", magic, version):
		return 0, ErrUnusable
	case version > format:
		return 0, ErrNewerFormat
	}
	return version, nil
}
