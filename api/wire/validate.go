package wire

import (
	"time"
	"unicode/utf8"
)

// Defaults and limits of a call.
const (
	DefaultTTL  = Duration(30 * time.Second)
	MinTTL      = Duration(time.Second)
	MaxTTL      = Duration(24 * time.Hour)
	DefaultWait = Duration(25 * time.Second)
	MaxWait     = Duration(5 * time.Minute)
	MaxAtMost   = 365 * MaxTTL

	// MaxShortTTL is the longest lease that a loss of power may cut short. A
	// session with a longer one is durable, whether or not it asks to be.
	MaxShortTTL = Duration(time.Minute)

	MaxKeyBytes    = 1024
	MaxKeys        = 10_000 // in one call
	MaxPoolLimit   = 1_000_000
	MaxNameBytes   = 256
	MaxLabels      = 32
	MaxLabelBytes  = 256 // of a label's name, and of its value
	MaxReasonBytes = 1024

	MaxDepth     = 256    // how many ancestors a session can have
	MaxChildren  = 65_536 // open at once, of one parent
	MaxAwaits    = 1024   // declared at once, by one session
	MaxCallBytes = 64     // of a call's id
	MaxWhatBytes = 256
)

// Validate checks a call against the limits, cleans its site and process, and merges
// the claims of a key that an acquire names twice. A node takes only calls that have
// passed it.
func (c *Call) Validate() *Problem {
	if c.Site != "" || c.Process != "" {
		c.Site, c.Process = CleanSite(c.Site), cleanProcess(c.Process)
	}
	switch {
	case c.Op < OpOpen || c.Op > OpAwait:
		return Invalid("op", "%d is not an operation", c.Op)
	case c.Open == nil && c.Op == OpOpen:
		return Invalid("session", "opening needs the session's fields")
	case c.Open != nil && c.Op != OpOpen && c.Op != OpAcquire:
		return Invalid("session", "only an open or an acquire can open a session")
	case (c.Await != nil) != (c.Op == OpAwait):
		return Invalid("call", "an await, and nothing else, names the call that it waits for")
	case c.Wait < 0 || c.Wait > MaxWait:
		return Invalid("wait", "%v is out of range: give 0s to %v, and repeat the call to wait longer", c.Wait, MaxWait)
	}
	if p := checkText("reason", c.Reason, MaxReasonBytes); p != nil {
		return p
	}
	if c.Open != nil {
		if p := c.Open.Validate(); p != nil {
			return p
		}
	}
	if c.Await != nil {
		if p := c.Await.Validate(); p != nil {
			return p
		}
	}
	if c.Op != OpAcquire && c.Op != OpRelease {
		c.Locks = nil
		return nil
	}
	return c.validateLocks()
}

// Validate checks a session's fields against the limits.
func (s *SessionSpec) Validate() *Problem {
	if s.TTL < MinTTL || s.TTL > MaxTTL {
		return Invalid("ttl", "%v is out of range: give 1s to 24h", s.TTL)
	}
	if p := s.validateSpan(); p != nil {
		return p
	}
	if len(s.Labels) > MaxLabels && countLabels(s.Labels) > MaxLabels {
		return Invalid("labels", "%d labels are more than the limit of %d", countLabels(s.Labels), MaxLabels)
	}
	for name, value := range s.Labels {
		if name == "" {
			return Invalid("labels", "a label needs a name")
		}
		for _, text := range []string{name, value} {
			if p := checkText("labels", text, MaxLabelBytes); p != nil {
				return p
			}
		}
	}
	if s.HasParent() && s.Parent.Origin == 0 {
		return Invalid("parent", "%v is not a session id", s.Parent)
	}
	if s.Serves != "" {
		if p := CheckCallID("serves", s.Serves); p != nil {
			return p
		}
	}
	return checkText("name", s.Name, MaxNameBytes)
}

func (s *SessionSpec) validateSpan() *Problem {
	switch {
	case s.AtLeast < 0 || s.AtLeast > MaxTTL:
		return Invalid("at_least", "%v is out of range: give 0s to 24h", s.AtLeast)
	case s.AtMost == 0:
	case s.AtMost < MinTTL || s.AtMost > MaxAtMost:
		return Invalid("at_most", "%v is out of range: give 1s to 8760h, or leave it out", s.AtMost)
	case s.AtMost < s.AtLeast:
		return Invalid("at_most", "%v is less than the %v for which the keys are to be held at least", s.AtMost, s.AtLeast)
	}
	return nil
}

// Validate checks a declared wait against the limits.
func (a *Await) Validate() *Problem {
	if p := CheckCallID("call", a.Call); p != nil {
		return p
	}
	if p := a.validateKind(); p != nil {
		return p
	}
	return checkText("what", a.What, MaxWhatBytes)
}

// CheckCallID checks the id of a call. The id is a secret, so the problem does not quote it.
func CheckCallID(field, id string) *Problem {
	if id == "" || len(id) > MaxCallBytes {
		return Invalid(field, "the id of a call has 1 to %d bytes, not %d", MaxCallBytes, len(id))
	}
	for i := range len(id) {
		if id[i] < ' ' || id[i] > '~' {
			return Invalid(field, "the id of a call is printable ASCII, and byte %d is not", i+1)
		}
	}
	return nil
}

func (c *Call) validateLocks() *Problem {
	if len(c.Locks) == 0 {
		return Invalid("key", "name at least one key")
	}
	if len(c.Locks) > MaxKeys {
		return Invalid("locks", "%d keys are more than the limit of %d in one call", len(c.Locks), MaxKeys)
	}
	for i := range c.Locks {
		if p := c.Locks[i].validate(c.Op); p != nil {
			return p
		}
	}
	if len(c.Locks) == 1 || c.Op == OpRelease {
		return nil
	}
	return c.mergeLocks()
}

func (c *Claim) validate(op Op) *Problem {
	if c.Key == "" {
		return Invalid("key", "a key cannot be empty")
	}
	if p := checkText("key", c.Key, MaxKeyBytes); p != nil {
		return p
	}
	switch {
	case c.Mode > Permit, op == OpAcquire && c.Mode == None:
		return Invalid("mode", "use exclusive or shared, or give a limit for a permit")
	case c.Mode != Permit && (c.Limit != 0 || c.Count != 0):
		return Invalid("limit", "limit and count belong to a pool, and cannot go with mode %v", c.Mode)
	case op == OpRelease && c.Mode == Exclusive:
		return Invalid("keep", `only "shared" can be kept`)
	case op == OpRelease || c.Mode != Permit:
		return nil
	case c.Limit < 1 || c.Limit > MaxPoolLimit:
		return Invalid("limit", "%d is out of range: give 1 to %d", c.Limit, MaxPoolLimit)
	case c.Count < 1 || c.Count > c.Limit:
		return Invalid("count", "%d is out of range: give 1 to the limit, %d", c.Count, c.Limit)
	}
	return nil
}

// mergeLocks gives a repeated key its strongest claim, in its first position.
func (c *Call) mergeLocks() *Problem {
	position := make(map[string]int, len(c.Locks))
	merged := make([]Claim, 0, len(c.Locks))
	for _, claim := range c.Locks {
		i, repeated := position[claim.Key]
		if !repeated {
			position[claim.Key] = len(merged)
			merged = append(merged, claim)
			continue
		}
		first := &merged[i]
		if first.Limit != claim.Limit {
			return Invalid("locks", "key %.80q is named twice with different limits, or as both a pool and a lock", claim.Key)
		}
		if !first.Covers(claim) {
			*first = claim
		}
	}
	c.Locks = merged
	return nil
}

func checkText(field, text string, limit int) *Problem {
	if len(text) > limit {
		return Invalid(field, "%d bytes are more than the limit of %d", len(text), limit)
	}
	if !utf8.ValidString(text) {
		return Invalid(field, "it is not valid UTF-8")
	}
	return nil
}
