package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

//go:generate go tool msgp -io=false -tests=false
//msgp:vartuple SessionID

// Mode is how a key is held or asked for.
type Mode uint8

// The modes. A permit is one of a counted pool, and conflicts with both others.
const (
	None Mode = iota
	Shared
	Exclusive
	Permit
)

var modeNames = [...]string{"none", "shared", "exclusive", "permit"}

func (m Mode) String() string {
	if int(m) < len(modeNames) {
		return modeNames[m]
	}
	return "mode " + strconv.Itoa(int(m))
}

// MarshalText writes the mode's name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText reads a mode's name, in any letter case.
func (m *Mode) UnmarshalText(text []byte) error {
	for mode := Shared; mode <= Permit; mode++ {
		if strings.EqualFold(strings.TrimSpace(string(text)), modeNames[mode]) {
			*m = mode
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a mode: use exclusive or shared", text)
}

// Fence numbers a grant. It is greater than the fence of every earlier
// conflicting grant on the key, and below 2^53.
type Fence uint64

// Origin names the home that opened a session, for one stay of that node in
// the cluster. The active view maps it to the node where the session lives now.
type Origin uint64

// SessionID names a session. Whoever opens the session draws the nonce at
// random, so that opening can be repeated.
type SessionID struct {
	Origin Origin
	Nonce  uint64
}

func (id SessionID) String() string {
	var text [33]byte
	b := append(strconv.AppendUint(text[:0], uint64(id.Origin), 16), '-')
	for shift := 60; shift >= 0; shift -= 4 {
		b = append(b, "0123456789abcdef"[id.Nonce>>shift&15])
	}
	return string(b)
}

// Less orders ids, as session listings do.
func (id SessionID) Less(other SessionID) bool {
	if id.Origin != other.Origin {
		return id.Origin < other.Origin
	}
	return id.Nonce < other.Nonce
}

// ParseSessionID reads what SessionID.String wrote, and reports whether text
// has that form.
func ParseSessionID(text string) (SessionID, bool) {
	origin, nonce, _ := strings.Cut(strings.TrimSpace(text), "-")
	o, errOrigin := strconv.ParseUint(origin, 16, 64)
	n, errNonce := strconv.ParseUint(nonce, 16, 64)
	if errOrigin != nil || errNonce != nil || o == 0 || len(nonce) != 16 {
		return SessionID{}, false
	}
	return SessionID{Origin(o), n}, true
}

// MarshalText writes the id as String does.
func (id SessionID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText reads what MarshalText wrote.
func (id *SessionID) UnmarshalText(text []byte) error {
	parsed, ok := ParseSessionID(string(text))
	if !ok {
		return fmt.Errorf("%.40q is not a session id", text)
	}
	*id = parsed
	return nil
}

// Duration is a time.Duration that is a string with a unit in JSON.
type Duration int64

// Std returns d as a time.Duration.
func (d Duration) Std() time.Duration { return time.Duration(d) }

func (d Duration) String() string { return d.Std().String() }

// MarshalText writes d with ASCII units, such as "1.5s" or "250us".
func (d Duration) MarshalText() ([]byte, error) {
	return []byte(strings.Replace(d.String(), "µ", "u", 1)), nil
}

// UnmarshalText reads a duration with a unit, in any letter case.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(string(text), " ", "")))
	if err != nil {
		return fmt.Errorf(`%.40q is not a duration: give a number with a unit, such as "500ms" or "30s"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Instant is a time in nanoseconds since 1970, and RFC 3339 in JSON. A node
// reads the wall clock once and counts on from there, so its instants never
// go backwards.
type Instant int64

// At returns t as an Instant.
func At(t time.Time) Instant { return Instant(t.UnixNano()) }

// Time returns t in UTC.
func (t Instant) Time() time.Time { return time.Unix(0, int64(t)).UTC() }

// Add returns the instant d after t.
func (t Instant) Add(d Duration) Instant { return t + Instant(d) }

// Sub returns how long after earlier t is.
func (t Instant) Sub(earlier Instant) Duration { return Duration(t - earlier) }

// MarshalText writes t in RFC 3339.
func (t Instant) MarshalText() ([]byte, error) { return t.Time().MarshalText() }

// UnmarshalText reads a time in RFC 3339. It also takes a space for the T, as
// Python and SQL print it, and an offset without its colon, as strftime does.
func (t *Instant) UnmarshalText(text []byte) error {
	clean := strings.Replace(strings.ToUpper(strings.TrimSpace(string(text))), " ", "T", 1)
	parsed, err := time.Parse(time.RFC3339Nano, clean)
	if err != nil {
		parsed, err = time.Parse("2006-01-02T15:04:05Z0700", clean)
	}
	if err != nil || parsed.Year() < 1700 || parsed.Year() > 2250 {
		return fmt.Errorf(`%.40q is not a time in RFC 3339 between the years 1700 and 2250, such as "2030-01-02T15:04:05Z"`, text)
	}
	*t = At(parsed)
	return nil
}
