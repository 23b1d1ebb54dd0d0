//go:build plant_refilling_hold

package plant

// Bug is the bug that this build has.
const Bug = RefillingHold
