package quota_test

import (
	"fmt"
	"strings"
)

// showCarried says what the preview of the last policy said of a pool's or a profile's budgets. A question mark
// follows a source that was guessed.
func (b *rig) showCarried(owner string) string {
	var shown []string
	for _, c := range b.previewed {
		if c.Pool+c.Profile != owner {
			continue
		}
		text := fmt.Sprintf("%s spent=$%s left=$%s", c.Kind, c.Spent, c.Left())
		if c.After == nil {
			text = fmt.Sprintf("%s removed", c.Kind)
		}
		for _, from := range c.From {
			text += fmt.Sprintf(" %s:%s%s", from.Kind, from.Name, map[bool]string{true: "?"}[from.Guessed])
		}
		shown = append(shown, text)
	}
	return strings.Join(shown, ", ")
}
