package mock

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// An errorReply is a refusal as one dialect sends it.
type errorReply struct {
	status int
	header map[string]string
	body   object
}

// detail returns the error object without its envelope, if it has one.
func (reply errorReply) detail() object {
	if inner, ok := reply.body["error"].(object); ok {
		return inner
	}
	return reply.body
}

// An errorText is a row in a dialect's table of errors. Where a provider's real text for a failure is not known,
// the row is a guess in that provider's style.
type errorText struct {
	status              int
	kind, code, message string
}

// text returns the row for r.kind, or else the one for Limited. r.code and r.reason override the row's, if set.
func (r *refusal) text(table map[Failure]errorText) errorText {
	row := cmp.Or(table[r.kind], table[Limited])
	row.code, row.message = cmp.Or(r.code, row.code), cmp.Or(r.reason, row.message)
	return row
}

func (r *refusal) retryAfter(inMillisToo bool) map[string]string {
	header := map[string]string{}
	if r.hinted() {
		header["Retry-After"] = roundedUp(r.wait, time.Second)
		if inMillisToo {
			header["Retry-After-Ms"] = roundedUp(r.wait, time.Millisecond)
		}
	}
	return header
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

var limitNames = map[string]struct{ kind, openAI, anthropic, gemini string }{
	rpm: {
		"requests", "requests per min (RPM)", "requests per minute", "GenerateRequestsPerMinutePerProjectPerModel",
	},
	rpd: {"requests", "requests per day (RPD)", "requests per day", "GenerateRequestsPerDayPerProjectPerModel"},
	tpm: {
		"tokens", "tokens per min (TPM)", "tokens per minute", "GenerateContentPaidTierInputTokensPerModelPerMinute",
	},
	inputTPM: {
		"tokens", "input tokens per min (ITPM)", "input tokens per minute",
		"GenerateContentPaidTierInputTokensPerModelPerMinute",
	},
	outputTPM: {
		"tokens", "output tokens per min (OTPM)", "output tokens per minute",
		"GenerateContentOutputTokensPerModelPerMinute",
	},
	concurrency: {"concurrency", "concurrent requests", "concurrent connections", "ConcurrentRequestsPerProjectPerModel"},
}

const (
	quotaExceeded   = "You exceeded your current quota, please check your plan and billing details."
	contextExceeded = "This model's maximum context length is 200000 tokens. " +
		"However, your messages resulted in 210000 tokens. Please reduce the length of the messages."
)

var openAIErrors = map[Failure]errorText{
	Limited:  {429, "requests", "rate_limit_exceeded", "Rate limit reached."},
	TooLarge: {429, "tokens", "rate_limit_exceeded", "Request too large. The input or output tokens must be reduced."},
	NoCredit: {429, "insufficient_quota", "insufficient_quota", quotaExceeded},
	BadKey:   {401, "invalid_request_error", "invalid_api_key", "Incorrect API key provided."},
	Overloaded: {
		503, "service_unavailable_error", "server_is_overloaded",
		"Our servers are currently overloaded. Please try again later.",
	},
	ServerError: {500, "server_error", "", "The server had an error while processing your request."},
	Invalid:     {400, "invalid_request_error", "", "The request is not valid."},
	TooLong:     {400, "invalid_request_error", "context_length_exceeded", contextExceeded},
	NotFound:    {404, "invalid_request_error", "model_not_found", "The model does not exist."},
}

func openAIError(r *refusal) errorReply {
	row := r.text(openAIErrors)
	if names, ok := limitNames[r.limit]; ok {
		row.kind = names.kind
		row.message = fmt.Sprintf("Rate limit reached for %s on %s: Limit %d, Used %d, Requested %d.",
			r.model, names.openAI, r.size, r.used, r.requested)
		if r.kind == TooLarge {
			row.message = fmt.Sprintf("Request too large for %s on %s: Limit %d, Requested %d. "+
				"The input or output tokens must be reduced.", r.model, names.openAI, r.size, r.requested)
		}
	}
	if r.hinted() {
		row.message += fmt.Sprintf(" Please try again in %v.", (r.wait + time.Millisecond - 1).Truncate(time.Millisecond))
	}
	detail := object{"message": row.message, "type": row.kind, "param": nil, "code": orNull(row.code)}
	return errorReply{row.status, r.retryAfter(true), object{"error": detail}}
}

func groqError(r *refusal) errorReply {
	reply := openAIError(r)
	reply.header = r.retryAfter(false)
	if r.kind == TooLarge {
		reply.status = http.StatusRequestEntityTooLarge
	}
	return reply
}

// compatibleError imitates vLLM, whose error code is the HTTP status.
func compatibleError(r *refusal) errorReply {
	row := r.text(openAIErrors)
	switch r.kind {
	case TooLarge:
		row.status = http.StatusRequestEntityTooLarge
	case NoCredit:
		row.status = http.StatusPaymentRequired
	}
	kind := strings.ReplaceAll(strings.TrimSuffix(http.StatusText(row.status), "Error"), " ", "") + "Error"
	detail := object{"message": row.message, "type": kind, "param": nil, "code": row.status}
	return errorReply{row.status, r.retryAfter(false), object{"error": detail}}
}

var azureErrors = map[Failure]errorText{
	Limited:     {429, "", "RateLimitReached", "Your requests to this deployment have exceeded the rate limit."},
	NoCredit:    {429, "", "insufficient_quota", quotaExceeded},
	BadKey:      {401, "", "401", "Access denied due to invalid subscription key or wrong API endpoint."},
	Overloaded:  {429, "", "429", "The system is currently experiencing high demand and cannot process your request."},
	ServerError: {500, "", "InternalServerError", "The server had an error while processing your request."},
	Invalid:     {400, "", "BadRequest", "The request is not valid."},
	TooLong:     {400, "", "context_length_exceeded", contextExceeded},
	NotFound:    {404, "", "DeploymentNotFound", "The API deployment for this resource does not exist."},
}

func azureError(r *refusal) errorReply {
	row, header := r.text(azureErrors), r.retryAfter(true)
	if r.kind == TooLarge {
		header["Retry-After"] = "86400" // Azure's only sign that a call is too large
	}
	if seconds, ok := header["Retry-After"]; ok {
		row.message += " Please retry after " + seconds + " seconds."
	}
	return errorReply{row.status, header, object{"error": object{"code": row.code, "message": row.message}}}
}

var anthropicErrors = map[Failure]errorText{
	Limited:     {429, "rate_limit_error", "", "This request would exceed the rate limit for your organization."},
	TooLarge:    {413, "request_too_large", "", "Request exceeds the maximum allowed size."},
	NoCredit:    {400, "invalid_request_error", "", "Your credit balance is too low to access the Anthropic API."},
	BadKey:      {401, "authentication_error", "", "invalid x-api-key"},
	Overloaded:  {529, "overloaded_error", "", "Overloaded"},
	ServerError: {500, "api_error", "", "Internal server error"},
	Invalid:     {400, "invalid_request_error", "", "The request is not valid."},
	TooLong:     {400, "invalid_request_error", "", "prompt is too long: 210000 tokens > 200000 maximum"},
	NotFound:    {404, "not_found_error", "", "Not found"},
}

func anthropicError(r *refusal) errorReply {
	row, header := r.text(anthropicErrors), r.retryAfter(false)
	names, ok := limitNames[r.limit]
	if ok && r.kind == Limited {
		row.message = fmt.Sprintf("This request would exceed the rate limit for your organization of %d %s.",
			r.size, names.anthropic)
	}
	header["X-Should-Retry"] = strconv.FormatBool(r.kind == Limited || row.status >= http.StatusInternalServerError)
	body := object{"type": "error", "error": object{"type": row.kind, "message": row.message}, "request_id": "req_mock"}
	return errorReply{row.status, header, body}
}

var geminiErrors = map[Failure]errorText{
	Limited:     {429, "RESOURCE_EXHAUSTED", "", quotaExceeded},
	NoCredit:    {429, "RESOURCE_EXHAUSTED", "", "Your prepayment credits are depleted."},
	BadKey:      {400, "INVALID_ARGUMENT", "API_KEY_INVALID", "API key not valid. Please pass a valid API key."},
	Overloaded:  {503, "UNAVAILABLE", "", "The model is overloaded. Please try again later."},
	ServerError: {500, "INTERNAL", "", "An internal error has occurred."},
	Invalid:     {400, "INVALID_ARGUMENT", "", "Request contains an invalid argument."},
	NotFound:    {404, "NOT_FOUND", "", "The model is not found."},
	TooLong: {
		400, "INVALID_ARGUMENT", "",
		"The input token count (210000) exceeds the maximum number of tokens allowed (200000).",
	},
}

// geminiError sends the same text for TooLarge as for Limited. Only the quota's value tells them apart.
func geminiError(r *refusal) errorReply {
	const rpc = "type.googleapis.com/google.rpc."
	row, details := r.text(geminiErrors), []object{}
	if row.code != "" {
		details = append(details, object{"@type": rpc + "ErrorInfo", "reason": row.code, "domain": "googleapis.com"})
	}
	if names, ok := limitNames[r.limit]; ok {
		violation := object{
			"quotaId": names.gemini, "quotaDimensions": object{"model": r.model}, "quotaValue": decimal(r.size),
		}
		details = append(details, object{"@type": rpc + "QuotaFailure", "violations": []object{violation}})
	}
	if r.hinted() {
		row.message += fmt.Sprintf("\nPlease retry in %.9fs.", r.wait.Seconds())
		details = append(details, object{
			"@type": rpc + "RetryInfo", "retryDelay": decimal(int64(r.wait/time.Second)) + "s",
		})
	}
	detail := object{"code": row.status, "message": row.message, "status": row.kind, "details": details}
	return errorReply{row.status, nil, object{"error": detail}}
}

var mistralErrors = map[Failure]errorText{
	Limited:     {429, "rate_limited", "1300", "Rate limit exceeded"},
	TooLarge:    {413, "request_too_large", "", "Request too large"},
	NoCredit:    {402, "payment_required", "", "Payment required"},
	BadKey:      {401, "", "", "Unauthorized"},
	Overloaded:  {429, "service_tier_capacity_exceeded", "3505", "Service tier capacity exceeded for this model."},
	ServerError: {500, "internal_server_error", "1000", "Internal server error"},
	Invalid:     {400, "invalid_request_error", "", "The request is not valid."},
	TooLong:     {400, "invalid_request_error", "", "Prompt too large for model with 200000 maximum context length"},
	NotFound:    {400, "invalid_model", "1500", "Invalid model"},
}

func mistralError(r *refusal) errorReply {
	row := r.text(mistralErrors)
	if r.kind == BadKey {
		return errorReply{row.status, nil, object{"detail": row.message}}
	}
	body := object{"object": "error", "message": row.message, "type": row.kind, "param": nil, "code": orNull(row.code)}
	return errorReply{row.status, nil, body}
}

var openRouterErrors = map[Failure]errorText{
	Limited:     {429, "", "", "Rate limit exceeded."},
	TooLarge:    {413, "", "", "Request too large."},
	NoCredit:    {402, "", "", "Insufficient credits."},
	BadKey:      {401, "", "", "User not found."},
	Overloaded:  {503, "", "", "No provider is available for this model."},
	ServerError: {502, "", "", "Provider returned error"},
	Invalid:     {400, "", "", "The request is not valid."},
	TooLong:     {400, "", "", contextExceeded},
	NotFound:    {404, "", "", "No endpoints found for this model."},
}

func openRouterError(r *refusal) errorReply {
	row, metadata := r.text(openRouterErrors), object{"provider_name": nil}
	var header map[string]string
	if r.limit == concurrency {
		row = errorText{
			status:  http.StatusPaymentRequired,
			message: "This request would exceed your available credits given your current in-flight requests.",
		}
		metadata, header = object{"limit_source": "openrouter_in_flight_budget"}, r.retryAfter(false)
	}
	detail := object{"code": row.status, "message": row.message, "metadata": metadata}
	return errorReply{row.status, header, object{"error": detail}}
}

var bedrockErrors = map[Failure]errorText{
	Limited:     {429, "ThrottlingException", "", "Too many requests, please wait before trying again."},
	TooLarge:    {400, "ValidationException", "", "Input is too long for requested model."},
	NoCredit:    {429, "ThrottlingException", "", "Too many tokens per day, please wait before trying again."},
	BadKey:      {403, "UnrecognizedClientException", "", "The security token included in the request is invalid."},
	Overloaded:  {503, "ServiceUnavailableException", "", "Bedrock is unable to process your request."},
	ServerError: {500, "InternalServerException", "", "The system encountered an unexpected error during processing."},
	Invalid:     {400, "ValidationException", "", "The request is not valid."},
	TooLong:     {400, "ValidationException", "", "Input is too long for requested model."},
	NotFound:    {404, "ResourceNotFoundException", "", "The model is not found."},
}

func bedrockError(r *refusal) errorReply {
	row := r.text(bedrockErrors)
	if r.kind == Limited && limitNames[r.limit].kind == "tokens" {
		row.message = "Too many tokens, please wait before trying again."
	}
	header := map[string]string{"X-Amzn-Errortype": row.kind + ":http://internal.amazon.com/coral/com.amazon.bedrock/"}
	return errorReply{row.status, header, object{"message": row.message}}
}
