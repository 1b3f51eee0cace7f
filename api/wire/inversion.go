package wire

//go:generate go tool msgp -io=false -tests=false

// Inversion is some lock orders that form a circle, so that the code could deadlock.
type Inversion struct {
	ID       string  `json:"id"`   // "i1", "i2" and so on
	Time     Instant `json:"time"` // when it was found
	LastSeen Instant `json:"last_seen"`
	Count    uint64  `json:"count"` // how often the order that departs was taken
	Summary  string  `json:"summary"`
	Cure     string  `json:"cure"`
	// Sides each ask for a key of the kind that the next one holds. The last departs
	// from the order of the others.
	Sides []Order `json:"sides"`
}

// Order is one side of an Inversion: a session that held HeldKey asked for Key. The
// keys are an example of their kinds, which have a star for each part that varies.
type Order struct {
	HeldKey  string `json:"held_key"`
	HeldKind string `json:"held_kind"`
	HeldMode string `json:"held_mode"`
	HeldSite string `json:"held_site,omitempty"`
	Key      string `json:"key"`
	Kind     string `json:"kind"`
	Mode     string `json:"mode"`
	Site     string `json:"site,omitempty"`

	// Line is the frame of Site that decides the order. OtherLines are some that
	// could take its place in the circle.
	Line       string   `json:"line,omitempty"`
	OtherLines []string `json:"other_lines,omitempty"`
	Name       string   `json:"name"` // of the session
	Program    string   `json:"program,omitempty"`
	// Count is how often this order was taken, and Places in how many parts of the code.
	Count   uint64 `json:"count"`
	Places  int    `json:"places"`
	Departs bool   `json:"departs"`
}
