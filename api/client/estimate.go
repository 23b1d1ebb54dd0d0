package client

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/quorate/quorate/api/wire"
)

const (
	bytesPerToken = 4
	// tokensPerMedium is about what a large image costs.
	tokensPerMedium = 1500
	minMediumBytes  = 256
	usualOutput     = 1024
)

// mediaMarks are what comes before base64 that is not text: a data URL's head, or the end of a key.
var mediaMarks = []string{";base64,", `"data`, `"file_data`, `"bytes`, `"encrypted_content`, `"signature`}

// complete fills in what a reserve leaves out.
func (p *prompt) complete(req wire.ReserveRequest) wire.ReserveRequest {
	if p.model != "" {
		req.Route = cmp.Or(req.Route, p.model)
	} else {
		req.Route = "" // it runs no model
	}
	if req.InputTokens == nil {
		req.InputTokens = new(p.inputTokens())
	}
	ceiling, generates := p.outputCeiling()
	if req.MaxOutputTokens == nil && ceiling > 0 {
		req.MaxOutputTokens = &ceiling
	}
	if req.OutputTokens == 0 && generates {
		req.OutputTokens = usualOutput
	}
	if req.MaxOutputTokens != nil {
		req.OutputTokens = min(req.OutputTokens, *req.MaxOutputTokens)
	}
	return req
}

func (p *prompt) inputTokens() int64 {
	if p.isForm {
		return tokensPerMedium
	}
	return tokensIn(p.body)
}

// tokensIn estimates a piece of JSON.
func tokensIn(data []byte) int64 {
	text, media := len(data), 0
	for end := 0; end < len(data); end++ {
		start := end
		for end < len(data) && isBase64(data[end]) {
			end++
		}
		if end-start >= minMediumBytes && endsInMediaMark(data[:start]) {
			text, media = text-(end-start), media+1
		}
	}
	return int64((text+bytesPerToken-1)/bytesPerToken + media*tokensPerMedium)
}

// isBase64 allows both alphabets, and JSON's escapes within them.
func isBase64(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' ||
		b == '+' || b == '/' || b == '-' || b == '_' || b == '=' || b == '\\'
}

func endsInMediaMark(before []byte) bool {
	before = bytes.TrimRight(before, `": `)
	return slices.ContainsFunc(mediaMarks, func(mark string) bool { return bytes.HasSuffix(before, []byte(mark)) })
}

// outputCeiling returns 0 if the request sets none. An embedding generates nothing.
func (p *prompt) outputCeiling() (ceiling int64, generates bool) {
	var fields struct {
		MaxTokens           int32 `json:"max_tokens"`
		MaxCompletionTokens int32 `json:"max_completion_tokens"`
		MaxOutputTokens     int32 `json:"max_output_tokens"`
		Choices             int32 `json:"n"`
		Gemini              struct {
			MaxOutputTokens int32 `json:"maxOutputTokens"`
			Choices         int32 `json:"candidateCount"`
		} `json:"generationConfig"`
	}
	_ = json.Unmarshal(p.body, &fields) // a field that cannot be read is the provider's to refuse
	each := max(0, fields.MaxTokens, fields.MaxCompletionTokens, fields.MaxOutputTokens, fields.Gemini.MaxOutputTokens)
	return int64(each) * int64(max(1, fields.Choices, fields.Gemini.Choices)), !embeddingPath.MatchString(p.original.URL.Path)
}
