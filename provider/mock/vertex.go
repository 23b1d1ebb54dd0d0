package mock

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"
)

const vertexVersion = "vertex-2023-10-16"

// routeVertex adds the paths of Vertex's models, and that of Google's token endpoint.
func (s router) routeVertex(mux *http.ServeMux) {
	const publishers = "/projects/{project}/locations/{location}/publishers/"
	for _, version := range []string{"/v1", "/v1beta1"} {
		mux.HandleFunc("POST "+version+publishers+"anthropic/models/{call}", s.vertexClaude)
		mux.HandleFunc("POST "+version+publishers+"google/models/{call}", s.gemini)
	}
	mux.HandleFunc("POST "+TokenPath, s.token)
}

func (s router) vertexClaude(w http.ResponseWriter, r *http.Request) {
	model, action, _ := strings.Cut(r.PathValue("call"), ":")
	if action != "rawPredict" && action != "streamRawPredict" {
		http.NotFound(w, r)
		return
	}
	if model == "count-tokens" { // The body names the model.
		s.post(w, r, Anthropic, anthropicEndpoints["/v1/messages/count_tokens"], "")
		return
	}
	e := *anthropicEndpoints["/v1/messages"]
	e.unwrap = func(body gjson.Result, _ string) (gjson.Result, error) {
		return body, checkVersionInBody(body, vertexVersion, "model")
	}
	s.post(w, r, Anthropic, &e, model)
}

// vertexCaller returns the service account whose access token a request carries. An account's keys count as access
// tokens that never expire.
func (config Config) vertexCaller(r *http.Request) (string, error) {
	project, location := r.PathValue("project"), r.PathValue("location")
	if cmp.Or(config.Project, project) != project || cmp.Or(config.Location, location) != location {
		return "", errors.New("permission denied on resource projects/" + project + "/locations/" + location)
	}
	if r.Header.Get("X-Goog-Api-Key") != "" || r.URL.Query().Has("key") {
		return "", errors.New("API keys are not supported by this API")
	}
	return config.Account.tokenHolder(bearerToken(r))
}

var vertexErrors = map[Failure]errorText{
	Limited:     {429, "RESOURCE_EXHAUSTED", "", "Resource exhausted. Please try again later."},
	NoCredit:    {403, "PERMISSION_DENIED", "BILLING_DISABLED", "This API method requires billing to be enabled."},
	BadKey:      {401, "UNAUTHENTICATED", "", "Request had invalid authentication credentials."},
	Overloaded:  {503, "UNAVAILABLE", "", "The service is currently unavailable."},
	ServerError: {500, "INTERNAL", "", "Internal error encountered."},
	Invalid:     {400, "INVALID_ARGUMENT", "", "Request contains an invalid argument."},
	TooLong:     geminiErrors[TooLong],
	NotFound:    {404, "NOT_FOUND", "", "Publisher Model was not found or your project does not have access to it."},
}

func vertexError(r *refusal) errorReply {
	row := r.text(vertexErrors)
	detail := object{"code": row.status, "message": row.message, "status": row.kind}
	if row.code != "" {
		detail["details"] = []object{{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": row.code}}
	}
	return errorReply{row.status, nil, object{"error": detail}}
}

// vertexClaudeError writes Google's errors for credentials, quota and unknown models, and Anthropic's for what the
// model's own server finds.
func vertexClaudeError(r *refusal) errorReply {
	switch {
	case r.inStream, r.kind == Invalid, r.kind == TooLong, r.kind == Overloaded:
		return withoutHints(anthropicError)(r)
	case r.kind == Limited:
		r.reason = "Quota exceeded for aiplatform.googleapis.com/online_prediction_requests_per_base_model " +
			"with base model: anthropic-" + r.model + ". Please submit a quota increase request."
	}
	return vertexError(r)
}
