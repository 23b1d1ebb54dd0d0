package responses

import (
	"cmp"

	"github.com/quorate/quorate/provider/translate/internal/gpt"
	"github.com/quorate/quorate/provider/translate/internal/neutral"
)

// leastCeiling is the lowest max_output_tokens that the API takes.
const leastCeiling = 16

type writer struct{ *gpt.Draft }

// Write writes the body of a request. The provider is asked to store nothing, and to hand out its reasoning instead.
func Write(d *neutral.Draft) {
	w := writer{gpt.NewDraft(d)}
	w.RefuseIf(len(w.Stop) > 0, "stop sequences")
	w.Put(`{"model":$,"store":false`, w.Model)
	if w.Stream {
		w.Put(`"stream":true`)
	}
	if w.MaxOutput > 0 {
		w.RefuseIf(w.Ceiling() < leastCeiling, "so low an output limit")
		w.Put(`"max_output_tokens":$`, w.Ceiling())
	}
	w.PutSampling(map[string]string{"temperature": "temperature", "top_p": "top_p"})
	w.putReasoning()
	w.putText()
	w.putTools()
	w.Put(`"input":[`)
	w.putMessage("system", w.System)
	for _, m := range w.Readable(w.Messages) {
		switch m.Role {
		case neutral.System:
			w.putMessage("system", m.Parts)
		case neutral.User:
			w.putMessage("user", m.Parts)
		default:
			w.putItems(m.Parts)
		}
	}
	w.Put(`]`)
	w.PutCacheKey()
	w.Put(`}`)
}

func (w writer) putReasoning() {
	wantsSummary := w.Reasons && w.Reasoning.Summary && w.Effort != neutral.NoEffort
	if w.Effort != 0 || wantsSummary {
		w.Put(`"reasoning":{`)
		w.Optional("effort", neutral.Text(w.Effort.String()))
		if wantsSummary {
			w.Put(`"summary":"auto"`)
		}
		w.Put(`}`)
	}
	if w.Reasons && !w.Style.HideReasoning {
		w.Put(`"include":["reasoning.encrypted_content"]`)
	}
}

func (w writer) putText() {
	verbosity := w.TakenVerbosity()
	if verbosity == "" && w.Format == nil {
		return
	}
	w.Put(`"text":{`)
	w.Optional("verbosity", verbosity)
	switch {
	case w.Format == nil:
	case w.Format.Schema == "":
		w.Put(`"format":{"type":"json_object"}`)
	default:
		w.Put(`"format":{"type":"json_schema"`)
		w.PutSchema()
		w.Put(`}`)
	}
	w.Put(`}`)
}

func (w writer) putTools() {
	if len(w.Tools) == 0 {
		return
	}
	w.Put(`"tools":[`)
	for i := range w.Tools {
		w.Put(`{"type":"function"`)
		// Unless it is told otherwise, the API makes a schema strict, and so every optional argument required.
		w.Put(`"strict":$}`, w.PutFunction(&w.Tools[i]))
	}
	w.Put(`]`)
	if w.Chosen != "" {
		w.Put(`"tool_choice":{"type":"function","name":$}`, w.Chosen)
	}
	w.PutToolUse()
}

func (w writer) putMessage(role string, parts []neutral.Part) {
	if len(parts) > 0 {
		w.Put(`{"type":"message","role":$,"content":`, role)
		w.putContent(parts)
		w.Put(`}`)
	}
}

func (w writer) putContent(parts []neutral.Part) {
	w.Put(`[`)
	for i := range parts {
		switch part, media := &parts[i], parts[i].Media; {
		case part.Kind == neutral.Plain:
			w.Put(`{"type":"input_text","text":$`, part.Text)
		case part.Kind == neutral.Image:
			w.Put(`{"type":"input_image","image_url":$,"detail":$`, media.Address(), cmp.Or(media.Detail, "auto"))
		case media.URL != "":
			w.Put(`{"type":"input_file","file_url":$`, media.URL)
		default:
			w.Put(`{"type":"input_file","filename":$,"file_data":$`, gpt.FileName(media), media.Address())
		}
		w.PutMark(&parts[i])
		w.Put(`}`)
	}
	w.Put(`]`)
}

// putItems writes an item for each part. None has an id, which would make the provider look for a stored item.
func (w writer) putItems(parts []neutral.Part) {
	for i := range parts {
		switch part := &parts[i]; part.Kind {
		case neutral.Thought:
			w.Put(`{"type":"reasoning"`)
			putSummary(&w.Writer, part.Text)
			w.Put(`"encrypted_content":$}`, part.State.Payload)
		case neutral.Call:
			w.Put(`{"type":"function_call","call_id":$,"name":$,"arguments":$}`, part.ID, part.Name, part.Text)
		case neutral.Result:
			w.putResult(part)
		default:
			w.Put(`{"type":"message","role":"assistant","content":[{"type":"output_text","text":$}]}`, part.Text)
		}
	}
}

func (w writer) putResult(result *neutral.Part) {
	w.Put(`{"type":"function_call_output","call_id":$,"output":`, result.ID)
	content := result.ErrorText()
	if text, media := neutral.Split(content, `\n`); len(media) == 0 {
		w.Put(`$`, text)
	} else {
		w.putContent(content)
	}
	w.Put(`}`)
}

func putSummary(w *neutral.Writer, text neutral.Text) {
	if text == "" {
		w.Put(`"summary":[]`)
	} else {
		w.Put(`"summary":[{"type":"summary_text","text":$}]`, text)
	}
}
