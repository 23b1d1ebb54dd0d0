//go:build plant_stale_read

package plant

// Bug is the bug that this build has.
const Bug = StaleRead
