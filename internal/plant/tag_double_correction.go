//go:build plant_double_correction

package plant

// Bug is the bug that this build has.
const Bug = DoubleCorrection
