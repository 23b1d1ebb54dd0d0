package gpt

import (
	"strings"

	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// ReadCommon takes the members of a body that both APIs spell alike.
func ReadCommon(p *neutral.Parser, body neutral.Object) {
	body.Skip("model")
	p.Stream = body.Flag("stream", false)
	p.Serial = !body.Flag("parallel_tool_calls", true)
	p.CacheKey = body.Text("prompt_cache_key")
	body.Hints("metadata", "user", "safety_identifier", "service_tier", "prompt_cache_retention")
	body.Refuse(neutral.Logprobs, "top_logprobs")
	body.Refuse("moderation", "moderation")

	caching := body.Object("prompt_cache_options")
	p.OnlyMarks = caching.String("mode") == "explicit"
	caching.Hints("ttl", "comparison_response_id")
	caching.Refuse("a call that only fills the cache", "prewarm")
	caching.Done()
}

// ReadMark takes a part's cache mark. Clients that also serve Claude write it as Anthropic does.
func ReadMark(part neutral.Object) bool {
	own, anthropics := part.Take("prompt_cache_breakpoint"), part.Take("cache_control")
	return own != "" || anthropics != ""
}

// ReadImage returns an image, given the object that has its detail.
func ReadImage(p *neutral.Parser, o neutral.Object, address neutral.Text) neutral.Part {
	media := p.MediaAt(address)
	if detail := o.Text("detail"); detail != "auto" {
		media.Detail = detail
	}
	return neutral.Part{Kind: neutral.Image, Media: media}
}

// ReadFile takes the members that describe a file.
func ReadFile(p *neutral.Parser, file neutral.Object) neutral.Part {
	file.Refuse(neutral.StoredFiles, "file_id")
	address, data := file.Text("file_url"), file.Text("file_data")
	var media *neutral.Media
	switch {
	case data == "":
		media = p.MediaAt(address)
	case strings.HasPrefix(string(data), "data:"):
		media = p.MediaAt(data)
	default:
		p.RefuseIf(!strings.HasPrefix(string(data), "JVBER"), neutral.MediaType) // That is "%PDF" in base64.
		media = &neutral.Media{Type: neutral.PDF, Data: data}
	}
	media.Name = file.Text("filename")
	return neutral.NewDocument(media)
}

// ReadFormat reads the format of the answer. details returns the object that describes a schema.
func ReadFormat(p *neutral.Parser, format neutral.Object, details func() neutral.Object) {
	switch format.String("type") {
	case "", "text":
	case "json_object":
		p.Format = &neutral.Format{}
	case "json_schema":
		o := details()
		p.Format = &neutral.Format{
			Name: o.Text("name"), Description: o.Text("description"), Schema: o.Data("schema"),
			Strict: o.Flag("strict", false),
		}
		o.Done()
	default:
		p.Refuse("this format of answer")
	}
	format.Done()
}

// ReadChoice reads a tool choice. chosen returns the tool that an object of the type function or custom names.
func ReadChoice(p *neutral.Parser, choice neutral.Value, chosen func(o neutral.Object, kind string) neutral.ToolName) {
	if !choice.IsObject() {
		p.Choice = neutral.Choice(choice.Escaped())
		isKnown := p.Choice == neutral.Auto || p.Choice == neutral.None || p.Choice == neutral.Required
		p.RefuseIf(choice != "" && !isKnown, neutral.OtherChoice)
		return
	}
	o := p.Object(choice, "tool_choice")
	kind := o.String("type")
	p.RefuseIf(kind != "function" && kind != "custom", neutral.OtherChoice)
	p.Choice, p.Chosen = neutral.Required, chosen(o, kind).Wire()
	o.Done()
}

// Roles holds the roles of messages, but for that of a tool's result.
var Roles = map[string]neutral.Role{
	"system": neutral.System, "developer": neutral.System, "user": neutral.User, "assistant": neutral.Assistant,
}
