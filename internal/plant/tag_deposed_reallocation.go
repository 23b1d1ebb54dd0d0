//go:build plant_deposed_reallocation

package plant

// Bug is the bug that this build has.
const Bug = DeposedReallocation
