//go:build unix

package guard

import "slices"

// maxKillSwitches bounds the descriptors that the switches take.
const maxKillSwitches = 256

// killSwitches kill process groups if this process dies. The map has a function
// for each group, which removes its switch.
type killSwitches map[int]func()

// setOn leaves a switch on each of the groups, and on no other.
func (k killSwitches) setOn(groups []int) {
	for group, remove := range k {
		if !slices.Contains(groups, group) {
			remove()
			delete(k, group)
		}
	}
	for _, group := range groups {
		if k[group] != nil || len(k) == maxKillSwitches {
			continue
		}
		remove, err := setKillSwitch(group)
		if err == nil { // else the next look tries again
			k[group] = remove
		}
	}
}
