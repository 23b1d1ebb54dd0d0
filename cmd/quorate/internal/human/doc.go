// Package human formats tables, numbers and times for a terminal.
//
// The caller passes text that came from elsewhere through [Safe], or puts it in a [Table], which
// does so itself. Nothing here is for programs to parse: they have --json.
package human
