//go:build plant_early_ack

package plant

// Bug is the bug that this build has.
const Bug = EarlyAck
