//go:build !(plant_stale_read || plant_early_ack || plant_forgotten_ids || plant_lost_holds || plant_lease_refund || plant_leader_clock || plant_deposed_reallocation || plant_double_correction || plant_refilling_hold)

package plant

// Bug is the bug that this build has: none.
const Bug = ""
