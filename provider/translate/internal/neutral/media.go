package neutral

import (
	"encoding/base64"
	"strings"
	"unicode/utf8"
)

// PDF is the one type of document that every API takes.
const PDF = "application/pdf"

// Media is an image or a document. It has either a URL, or a Type and Data in base64.
type Media struct {
	URL, Data Text
	Type      string
	// Name is a document's title or file name. Detail is how closely an image is to be looked at, or "".
	Name, Detail Text
}

// Address returns the URL, which is a data URL if the request holds the bytes.
func (m *Media) Address() Text {
	if m.URL != "" {
		return m.URL
	}
	return "data:" + Escape(m.Type) + ";base64," + m.Data
}

// MediaAt returns the media at a URL, which may be a data URL.
func (p *Parser) MediaAt(address Text) *Media {
	rest, isData := strings.CutPrefix(string(address), "data:")
	if !isData {
		if address == "" {
			p.Malformed("an image or a document has neither data nor a URL")
		}
		return &Media{URL: address}
	}
	head, data, _ := strings.Cut(rest, ",")
	mediaType, parameters, _ := strings.Cut(Text(head).Decode(), ";")
	p.RefuseIf(!strings.HasSuffix(parameters, "base64"), "a data URL that is not in base64")
	return &Media{Type: strings.ToLower(mediaType), Data: Text(data)}
}

// TextDocument returns a document of plain text as a part of text, which every API takes.
func TextDocument(title, text Text) Part {
	if title != "" {
		title = `<title>` + title + `</title>\n`
	}
	return Part{Text: `<document>\n` + title + text + `\n</document>`}
}

// NewDocument returns the part for a file.
func NewDocument(media *Media) Part {
	if strings.HasPrefix(media.Type, "text/") {
		text, err := base64.StdEncoding.DecodeString(media.Data.Decode())
		if err == nil && utf8.Valid(text) {
			return TextDocument(media.Name, Escape(string(text)))
		}
	}
	return Part{Kind: Document, Media: media}
}
