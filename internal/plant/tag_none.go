//go:build !(plant_stale_read || plant_early_ack || plant_forgotten_ids || plant_lost_holds || plant_lease_refund || plant_leader_clock || plant_deposed_reallocation)

package plant

// Bug is the bug that this build has: none.
const Bug = ""
