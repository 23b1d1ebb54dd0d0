package mock

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

const bedrockVersion = "bedrock-2023-05-31"

// routeBedrock adds the paths that only Bedrock has. Its OpenAI-compatible paths are those of OpenAI and Azure.
func (s router) routeBedrock(mux *http.ServeMux) {
	for path, e := range anthropicEndpoints {
		mux.HandleFunc("POST /anthropic"+path, func(w http.ResponseWriter, r *http.Request) {
			s.post(w, r, Anthropic, e, "")
		})
	}
	for action, e := range invokeEndpoints() {
		mux.HandleFunc("POST /model/{model}/"+action, func(w http.ResponseWriter, r *http.Request) {
			s.post(w, r, Anthropic, e, r.PathValue("model"))
		})
	}
}

// invokeEndpoints are keyed by what follows the model's id in the path.
func invokeEndpoints() map[string]*endpoint {
	whole := *anthropicEndpoints["/v1/messages"]
	whole.unwrap = unwrapInvoke

	streamed := whole
	streamed.streams = true
	streamed.encoder = encoder{stream: invokeStream, failure: invokeFailure, contentType: eventStreamType}

	count := whole
	count.free, count.unwrap = true, unwrapCount
	count.encoder = encoder{plain: func(c completion) object { return object{"inputTokens": c.Input} }}
	return map[string]*endpoint{"invoke": &whole, "invoke-with-response-stream": &streamed, "count-tokens": &count}
}

func unwrapInvoke(body gjson.Result, model string) (gjson.Result, error) {
	version := generation(claudeVersion, model)
	if body.Get("anthropic_version").Str == laterVersion && version > 0 && version < 47 {
		return body, errors.New("Invalid API version: " + laterVersion) //nolint:staticcheck // These are AWS's words.
	}
	return body, checkVersionInBody(body, bedrockVersion, "model", "stream")
}

// inferenceProfile matches the prefix that makes a model's id the id of a profile, which routes between regions.
var inferenceProfile = regexp.MustCompile(`^(global|us|us-gov|eu|apac|jp|au)\.`)

// unwrapCount returns the Invoke body that a request to count tokens holds in base64.
func unwrapCount(body gjson.Result, model string) (gjson.Result, error) {
	if inferenceProfile.MatchString(model) {
		return body, errors.New("the provided model doesn't support counting tokens: name the model, and not a profile")
	}
	inner, err := base64.StdEncoding.DecodeString(body.Get("input.invokeModel.body").Str)
	if err != nil || !gjson.ValidBytes(inner) {
		return body, errors.New("input.invokeModel.body must be JSON in base64")
	}
	return unwrapInvoke(gjson.ParseBytes(inner), model)
}

// bedrockCaller returns a request's API key, or the id of the access key that signed it.
func (config Config) bedrockCaller(r *http.Request, body []byte) (string, error) {
	authorization, key := r.Header.Get("Authorization"), ""
	if strings.HasPrefix(r.URL.Path, "/anthropic/") {
		key = r.Header.Get("X-Api-Key")
	}
	if authorization != "" && key != "" {
		return "", errors.New("a request must not include both 'authorization' and 'x-api-key' headers")
	}
	if strings.HasPrefix(authorization, signingAlgorithm+" ") {
		return config.checkSignature(r, body)
	}
	key = cmp.Or(key, bearerToken(r))
	if key == "" || !config.Account.takesBedrockKey(key) {
		return "", errors.New("authentication failed: please make sure your API key is valid")
	}
	return key, nil
}

const eventStreamType = "application/vnd.amazon.eventstream"

// invokeStream wraps each of Anthropic's events, except for pings, in a message of an event stream.
func invokeStream(c completion) []frame {
	var frames []frame
	for _, f := range messageStream(c) {
		name, data, _ := strings.Cut(strings.TrimSpace(f.text), "\ndata: ")
		switch name {
		case "event: ping":
			continue
		case "event: message_stop":
			data = string(encode(object{"type": "message_stop", "amazon-bedrock-invocationMetrics": object{
				"inputTokenCount": c.Input - c.Cached - c.CacheWrite, "outputTokenCount": c.Output,
				"cacheReadInputTokenCount": c.Cached, "cacheWriteInputTokenCount": c.CacheWrite,
				"invocationLatency": c.Latency.Milliseconds(), "firstByteLatency": c.FirstEvent.Milliseconds(),
			}}))
		}
		// Bedrock pads each payload, so that its length does not give away that of the text.
		payload := object{"bytes": []byte(data), "p": "abcdefghijklmnop"[:1+len(frames)%16]}
		frames = append(frames, frame{eventMessage("event", "chunk", payload), f.outputSoFar})
	}
	return frames
}

// invokeFailure writes an exception, whose name begins in lower case inside a stream.
func invokeFailure(_ completion, reply errorReply, _ int) string {
	name, _, _ := strings.Cut(reply.header["X-Amzn-Errortype"], ":")
	return eventMessage("exception", strings.ToLower(name[:1])+name[1:], reply.body)
}

// eventMessage frames one message: its length, that of its headers, a checksum of the two, the headers, the payload
// and a checksum of all that. kind is "event" or "exception".
func eventMessage(kind, name string, payload object) string {
	const stringValue, framingBytes = 7, 16
	var headers []byte
	for _, h := range [][2]string{{":" + kind + "-type", name}, {":content-type", jsonType}, {":message-type", kind}} {
		headers = append(append(headers, byte(len(h[0]))), h[0]...)
		headers = binary.BigEndian.AppendUint16(append(headers, stringValue), uint16(len(h[1])))
		headers = append(headers, h[1]...)
	}
	body := encode(payload)
	message := binary.BigEndian.AppendUint32(nil, uint32(framingBytes+len(headers)+len(body)))
	message = binary.BigEndian.AppendUint32(message, uint32(len(headers)))
	message = binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(message))
	message = append(append(message, headers...), body...)
	return string(binary.BigEndian.AppendUint32(message, crc32.ChecksumIEEE(message)))
}

// withoutHints returns an encoder of errors that is like the vendor's, but says nothing of when to try again.
func withoutHints(encodeError func(*refusal) errorReply) func(*refusal) errorReply {
	return func(r *refusal) errorReply {
		r.hintless = true
		reply := encodeError(r)
		reply.header = nil
		return reply
	}
}
