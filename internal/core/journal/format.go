package journal

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// A journal file is magic, then frames. A frame is the length of its body, the
// CRC-32C of those four bytes, the CRC-32C of the body, and the body, with
// numbers in big-endian order. The first body is the id of the machine's boot
// in which the file was written. Each later one is a Record in MessagePack, but
// for an empty one, which ends a file that was synced at a clean stop.
const (
	magic       = "lockd journal "
	formatLine  = magic + "1\n"
	frameHeader = 12
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	errDamaged  = errors.New("the journal is damaged")
	errRebooted = errors.New("the machine went down without the journal being synced")
	// ErrNewerFormat is the error for a journal that a later release wrote.
	ErrNewerFormat = errors.New("the journal is in a format that this release does not know; run the release that wrote it, or a later one")
)

func appendFrame(b []byte, body func([]byte) []byte) []byte {
	start := len(b)
	b = body(append(b, make([]byte, frameHeader)...))
	frame := b[start:]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-frameHeader))
	binary.BigEndian.PutUint32(frame[4:], crc32.Checksum(frame[:4], castagnoli))
	binary.BigEndian.PutUint32(frame[8:], crc32.Checksum(frame[frameHeader:], castagnoli))
	return b
}

func appendText(b []byte, text string) []byte {
	return appendFrame(b, func(b []byte) []byte { return append(b, text...) })
}

func appendRecord(b []byte, record *Record) []byte {
	return appendFrame(b, func(b []byte) []byte {
		b, _ = record.MarshalMsg(b) // encoding to memory cannot fail
		return b
	})
}

// readFrame returns io.EOF at the end of the file, and for a last frame that is
// cut short: a process that dies in a write leaves just that, and had not yet
// acted on it. Anything else that is wrong may hide a record that counted.
func readFrame(r io.Reader) ([]byte, error) {
	var header [frameHeader]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, endOrError(err)
	}
	length := binary.BigEndian.Uint32(header[:])
	if binary.BigEndian.Uint32(header[4:]) != crc32.Checksum(header[:4], castagnoli) {
		return nil, errDamaged
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(length)))
	switch {
	case err != nil:
		return nil, err
	case len(body) < int(length):
		return nil, io.EOF
	case binary.BigEndian.Uint32(header[8:]) != crc32.Checksum(body, castagnoli):
		return nil, errDamaged
	}
	return body, nil
}

func endOrError(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	return err
}

// read replays a journal file. Without fsync, only the page cache vouches for a
// file, so it counts only in the boot that wrote it, or after a clean stop.
func read(file io.Reader, boot string) (*Store, error) {
	r := bufio.NewReaderSize(file, 1<<16)
	if err := readFormatLine(r); err != nil {
		return nil, err
	}
	writtenIn, err := readFrame(r)
	if errors.Is(err, io.EOF) {
		err = errDamaged
	}
	store, clean := new(Store), false
	for err == nil {
		var body []byte
		if body, err = readFrame(r); err != nil {
			break
		}
		if clean = len(body) == 0; clean {
			continue
		}
		var record Record
		if !record.decode(body) {
			return nil, errDamaged
		}
		store.Apply(&record)
	}
	switch {
	case !errors.Is(err, io.EOF):
		return nil, err
	case !clean && (boot == "" || boot != string(writtenIn)):
		return nil, errRebooted
	}
	return store, nil
}

func readFormatLine(r *bufio.Reader) error {
	line, err := r.ReadSlice('\n')
	var version int
	switch _, scanErr := fmt.Sscanf(string(line), magic+"%d\n", &version); {
	case err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull):
		return err
	case string(line) == formatLine:
		return nil
	case scanErr == nil && version > 1:
		return ErrNewerFormat
	}
	return errDamaged
}
