//go:build plant_forgotten_ids

package plant

// Bug is the bug that this build has.
const Bug = ForgottenIDs
