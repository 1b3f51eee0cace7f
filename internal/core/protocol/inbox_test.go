package protocol

import (
	"testing"

	"github.com/tinylib/msgp/msgp"

	"github.com/lockd/lockd/internal/core/journal"
	"github.com/lockd/lockd/lockmgr"
)

// grown returns a tuple with one more field at its end.
func grown(tuple []byte) []byte {
	fields, rest, _ := msgp.ReadArrayHeaderBytes(tuple)
	return msgp.AppendString(append(msgp.AppendArrayHeader(nil, fields+1), rest...), "new")
}

func packetOf(messages ...[]byte) []byte {
	frame := msgp.AppendArrayHeader(msgp.AppendInt64(msgp.AppendArrayHeader(nil, 2), 7), uint32(len(messages)))
	for _, m := range messages {
		frame = append(frame, m...)
	}
	return frame
}

func TestALaterReleaseMayAddFieldsAndKinds(t *testing.T) {
	ack, _ := (&Message{Kind: KindAck, Written: 5}).MarshalMsg(nil)
	unknown, _ := (&Message{Kind: 200}).MarshalMsg(nil)
	var in Inbox
	if err := in.Add(grown(packetOf(unknown, grown(ack)))); err != nil || in.Packets[0].Clock != 7 || in.Packets[0].Messages[1].Written != 5 {
		t.Fatalf("got %+v, %v", in.Packets, err)
	}
}

func TestWhatAnEarlierReleaseLeavesOutIsZeroInMemoryThatIsUsedAgain(t *testing.T) {
	full, _ := (&Message{Kind: KindAppend, Sync: true, Record: journal.Record{Kind: journal.Append, Changes: []lockmgr.Change{{Seq: 9}}}}).MarshalMsg(nil)
	short := msgp.AppendUint8(msgp.AppendArrayHeader(nil, 1), uint8(KindTrigger))
	var in Inbox
	for _, message := range [][]byte{full, short} {
		in.Reset()
		if err := in.Add(packetOf(message)); err != nil {
			t.Fatal(err)
		}
	}
	if m := in.Packets[0].Messages[0]; m.Kind != KindTrigger || m.Sync || m.Record.Kind != 0 || len(m.Record.Changes) != 0 {
		t.Errorf("got %+v", m)
	}
}
