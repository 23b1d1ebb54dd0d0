package provider

import (
	"cmp"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider/jsonedit"
)

// Changes are the edits that a request needs for one target. The zero value changes nothing.
type Changes struct {
	// Model replaces the model wherever the body names one. For the path, see [Operation.PathFor].
	Model string
	// Ceiling is written into a request that has none, or a higher one. It is for all choices together.
	Ceiling int64
	// OtherCeilingName adds a chat's ceiling under the other of its two names than the provider is known to take.
	OtherCeilingName bool
	// Translated says that Quorate has written the whole body, so that the name of its ceiling is an addition too.
	Translated bool
	// StreamUsage asks for the usage of a stream that would not state it otherwise.
	StreamUsage bool
	// StandardTier asks for the standard service tier, so that the account's settings cannot choose a dearer one.
	StandardTier bool
	// BoundTools limits the use of each tool that the provider runs, as [Request.Bounds] assumes.
	BoundTools bool
	// ToolsOnce lowers each such limit, even the caller's own, to one use.
	ToolsOnce bool
	// ExtendCache makes each cache breakpoint ask for a lifetime of an hour.
	ExtendCache bool
}

// CeilingFor returns the ceiling to write for each of a request's choices. It returns 0 if the request's own stands.
func (c Changes) CeilingFor(r *Request) int64 {
	each := max(1, c.Ceiling/r.Choices)
	if c.Ceiling <= 0 || !r.TakesCeiling || !r.Root.IsObject() || r.Ceiling != nil && *r.Ceiling <= each {
		return 0
	}
	return each
}

// SetCeiling writes the ceiling to each of the named members of the body that states a higher one, or a number that
// means no limit. If none of them is stated, it adds the first.
func (c Changes) SetCeiling(r *Request, body *jsonedit.Body, names ...string) {
	ceiling := c.CeilingFor(r)
	if ceiling == 0 {
		return
	}
	text, isStated := strconv.FormatInt(ceiling, 10), false
	for _, name := range names {
		old := r.Root.Members[name]
		if old.Type == gjson.Null {
			continue
		}
		isStated = true
		if limit := Positive(old, maxCeiling); limit == 0 || limit > ceiling {
			body.Replace(old, text)
		}
	}
	if !isStated {
		body.Set(r.Root, names[0], text)
	}
}

// FitThinking lowers a budget for thinking that a new ceiling would not exceed. It leaves a quarter of the ceiling for
// the answer, as far as least, the lowest budget that the provider accepts, allows.
func FitThinking(body *jsonedit.Body, budget gjson.Result, ceiling, least int64) {
	stated, fitting := Positive(budget, maxCeiling), max(least, ceiling*3/4)
	if ceiling > 0 && stated >= ceiling && stated > fitting {
		body.Replace(budget, strconv.FormatInt(fitting, 10))
	}
}

// SetStandardTier writes the provider's name for its standard tier to a member, unless the request asks for a tier.
func (c Changes) SetStandardTier(r *Request, body *jsonedit.Body, member, tier string) {
	if c.StandardTier && tier != "" && r.Root.IsObject() && r.statedTier() == "" {
		body.Set(r.Root, member, jsonedit.Quote(tier))
	}
}

// SetBound writes a limit on a tool to a member of o, unless the caller has stated one there.
func (c Changes) SetBound(body *jsonedit.Body, o jsonedit.Object, member string, limit int64) {
	if c.BoundTools && o.Members[member].Type == gjson.Null {
		body.Set(o, member, strconv.FormatInt(limit, 10))
	}
}

// SetUses is SetBound for the member that says how often a tool may run.
func (c Changes) SetUses(body *jsonedit.Body, o jsonedit.Object, member string, uses int64) {
	if c.ToolsOnce {
		body.Set(o, member, "1")
	} else {
		c.SetBound(body, o, member, uses)
	}
}

// SetModel writes c.Model to the body's "model" member, unless the operation names its model in the path.
func (c Changes) SetModel(r *Request, body *jsonedit.Body) {
	named := r.Root.Members["model"].Str
	if media := r.Operation.Media; media != nil {
		named = cmp.Or(named, media.DefaultModel)
	}
	switch {
	case c.Model == "" || r.Operation.ModelPrefix != "":
	case r.IsForm():
		r.setFormModel(body, c.Model)
	case r.Root.IsObject() && named != c.Model:
		body.Set(r.Root, "model", jsonedit.Quote(c.Model))
	}
}
