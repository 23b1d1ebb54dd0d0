//go:build !unix

package inflight

func openFileLimit() int { return 1 << 17 }
