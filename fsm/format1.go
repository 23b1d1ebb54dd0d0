package fsm

import (
	"github.com/quorate/quorate/internal/format1"
)

// This file holds all that the machine needs only while the ledger's version is 1, and to read what
// was written then. Released nodes compare these bytes with their own, so they never change.

func format1Entry(r *format1.Row, e *Entry) {
	format1.Number(r, &e.Now)
	format1.List(r, &e.Calendars, format1.Packed)
	format1.List(r, &e.Commands, Format1Command)
}

// Format1Command lays out a command, in an entry and in a forwarded message alike.
func Format1Command(r *format1.Row, c *Command) {
	format1.Maybe(r, &c.Batch, format1.Batch)
	if c.Batch == nil {
		format1.Packed(r, c)
	}
}

// AsFormat1 returns the command without what format 1 lacks. It leaves c as it is.
func (c Command) AsFormat1() Command {
	if c.Batch != nil {
		c.Batch = new(c.Batch.AsFormat1())
	}
	if c.Policy != nil {
		c.Policy = new(*c.Policy)
		c.Policy.Policy = c.Policy.Policy.AsFormat1()
	}
	return c
}
