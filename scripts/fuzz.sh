#!/bin/sh
# Runs each fuzz target in turn, as Go can fuzz only one at a time. Usage: fuzz.sh DURATION
set -eu
grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=: read -r file declaration; do
	go test "$(dirname "$file")" -run '^$' -fuzz "^${declaration#func }\$" -fuzztime "$1" -fuzzminimizetime 2s
done
