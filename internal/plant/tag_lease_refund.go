//go:build plant_lease_refund

package plant

// Bug is the bug that this build has.
const Bug = LeaseRefund
