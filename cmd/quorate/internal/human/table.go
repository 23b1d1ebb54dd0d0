package human

import (
	"slices"
	"strings"
	"unicode"
)

const gap = "  "

// Table lines up rows of text. The zero value has no heading, which suits names and their values.
type Table struct {
	rows   [][]string
	right  map[int]bool
	headed bool
}

// NewTable starts a table. A heading that starts with ">" aligns its column to the right.
func NewTable(headings ...string) *Table {
	t := &Table{right: map[int]bool{}, headed: true}
	names := make([]string, len(headings))
	for i, heading := range headings {
		names[i], t.right[i] = strings.CutPrefix(heading, ">")
	}
	t.Add(names...)
	return t
}

// Add appends a row, which may be shorter than the others.
func (t *Table) Add(cells ...string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = Safe(cell)
	}
	t.rows = append(t.rows, row)
}

// String returns the table's lines. It leaves out columns that have nothing but a heading.
func (t *Table) String() string {
	var widths []int
	var filled []bool
	for number, row := range t.rows {
		for i, cell := range row {
			if i == len(widths) {
				widths, filled = append(widths, 0), append(filled, false)
			}
			widths[i] = max(widths[i], width(cell))
			filled[i] = filled[i] || cell != "" && (number > 0 || !t.headed)
		}
	}
	var text strings.Builder
	for _, row := range t.rows {
		var padded []string
		for i, cell := range row {
			switch padding := strings.Repeat(" ", widths[i]-width(cell)); {
			case !filled[i]:
			case t.right[i]:
				padded = append(padded, padding+cell)
			default:
				padded = append(padded, cell+padding)
			}
		}
		text.WriteString(strings.TrimRight(strings.Join(padded, gap), " ") + "\n")
	}
	return text.String()
}

// wide holds the main blocks that a terminal draws in two columns: East Asian scripts and emoji.
var wide = [][2]rune{
	{0x1100, 0x115F}, {0x2E80, 0xA4CF}, {0xAC00, 0xD7A3}, {0xF900, 0xFAFF},
	{0xFF01, 0xFF60}, {0x1F300, 0x1FAFF}, {0x20000, 0x3FFFD},
}

func width(text string) int {
	columns := 0
	for _, r := range text {
		switch {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case slices.ContainsFunc(wide, func(block [2]rune) bool { return block[0] <= r && r <= block[1] }):
			columns += 2
		default:
			columns++
		}
	}
	return columns
}
