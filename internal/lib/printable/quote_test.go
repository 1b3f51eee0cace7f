package printable

import (
	"strings"
	"testing"
)

func TestLongTextsThatDifferInTheMiddleReadDifferently(t *testing.T) {
	side := strings.Repeat("orders/", 20)
	if a, b := Clip(side+"eu"+side), Clip(side+"us"+side); a == b || len([]rune(a)) > maxClipped {
		t.Errorf("they read %s and %s", a, b)
	}
}
