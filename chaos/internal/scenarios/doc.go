// Package scenarios holds only tests: fixed stories, each told with real quorate processes.
package scenarios
