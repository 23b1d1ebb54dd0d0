package api

import (
	_ "embed" // for the OpenAPI document
	"net/http"
	"strings"
)

//go:embed openapi.json
var openAPIDocument []byte

func (d *door) openAPI(w http.ResponseWriter, _ *http.Request) error {
	write(w, http.StatusOK, jsonType, openAPIDocument)
	return nil
}

// index tells someone who has only the address what it is, and where to go next.
func (d *door) index(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, struct {
		Name    string   `json:"name"`
		OpenAPI string   `json:"openapi"`
		Routes  []string `json:"routes"`
	}{"quorate", "/openapi.json", d.operations()})
}

// operations names every route as the OpenAPI document does.
func (d *door) operations() []string {
	var names []string
	for _, route := range d.routes() {
		names = append(names, route.method+" "+strings.TrimSuffix(route.path, "{$}"))
	}
	return names
}
