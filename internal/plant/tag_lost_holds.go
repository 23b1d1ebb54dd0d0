//go:build plant_lost_holds

package plant

// Bug is the bug that this build has.
const Bug = LostHolds
