package bedrock

import (
	"cmp"
	"maps"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/anthropic"
	"github.com/quorate/quorate/provider/openai"
)

// endpoint has what all of Bedrock's APIs share.
type endpoint struct{}

// Sign implements [provider.Endpoint].
func (endpoint) Sign(request *http.Request, key string) { openai.Endpoint{}.Sign(request, key) }

// AdaptReply gives an error in AWS's own shape that of the operation's format.
func (endpoint) AdaptReply(op provider.Operation, response *http.Response) {
	if response.StatusCode < http.StatusBadRequest {
		return
	}
	provider.ReplaceBody(response, func(body []byte) []byte {
		root := gjson.ParseBytes(body)
		message := messageOf(root)
		if !root.IsObject() || root.Get("error").IsObject() || message == "" {
			return nil
		}
		// Package reader takes the type of the error from this header, since Anthropic's format has no place for it.
		exception := cmp.Or(response.Header.Get(errorTypeHeader), root.Get("__type").Str)
		if exception != "" && !strings.ContainsAny(exception, "\r\n") {
			response.Header.Set(errorTypeHeader, exception)
		}
		return op.Format.ErrorBody(errorOf(op, exception, message, response.StatusCode))
	})
}

const errorTypeHeader = "X-Amzn-Errortype"

func messageOf(body gjson.Result) string {
	return cmp.Or(body.Get("message").Str, body.Get("Message").Str)
}

// exceptionStatuses has the status with which the formats' own providers report what each exception means.
var exceptionStatuses = map[string]int{
	"validationexception":           http.StatusBadRequest,
	"accessdeniedexception":         http.StatusForbidden,
	"resourcenotfoundexception":     http.StatusNotFound,
	"throttlingexception":           http.StatusTooManyRequests,
	"servicequotaexceededexception": http.StatusTooManyRequests,
	"modelerrorexception":           http.StatusInternalServerError,
	"modelstreamerrorexception":     http.StatusInternalServerError,
	"modeltimeoutexception":         http.StatusGatewayTimeout,
	"modelnotreadyexception":        anthropic.StatusOverloaded,
	"serviceunavailableexception":   anthropic.StatusOverloaded,
}

// errorOf describes an exception. status stands for one that is not known. Clients recover from some errors by their
// wording, so the model's own words come first.
func errorOf(op provider.Operation, exception, message string, status int) provider.Error {
	exception, _, _ = strings.Cut(exception[strings.LastIndexByte(exception, '#')+1:], ":")
	message = strings.TrimPrefix(message, "The model returned the following errors: ")
	if op.Format.Name() == (anthropic.Format{}).Name() && strings.HasPrefix(message, "Input is too long") {
		message = "prompt is too long: " + message
	}
	status = cmp.Or(exceptionStatuses[strings.ToLower(exception)], status)
	return provider.Error{Status: status, Code: exception, Message: message}
}

// priceHeaders would choose a dearer service than the one whose price is held, or a guardrail, which has fees.
var priceHeaders = []string{
	"X-Amzn-Bedrock-Service-Tier", "X-Amzn-Bedrock-Performanceconfig-Latency", "X-Amzn-Bedrock-Guardrailidentifier",
}

// removeHeaders leaves a caller no say in the headers that are signed, since a signature that AWS refuses stops the
// credentials for everybody. It returns the priceHeaders among those that it removes.
func removeHeaders(header http.Header) (omitted []string) {
	for _, name := range priceHeaders {
		if header[name] != nil {
			omitted = append(omitted, strings.ToLower(name))
		}
	}
	maps.DeleteFunc(header, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Amz") })
	header.Set("Content-Type", "application/json")
	return omitted
}

// rootOf returns a base URL without the path that one of the vendors' SDKs would have in it.
func rootOf(baseURL string) string {
	for _, suffix := range []string{"/v1", "/anthropic", "/openai"} {
		baseURL = strings.TrimSuffix(baseURL, suffix)
	}
	return baseURL
}
