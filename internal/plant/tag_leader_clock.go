//go:build plant_leader_clock

package plant

// Bug is the bug that this build has.
const Bug = LeaderClock
