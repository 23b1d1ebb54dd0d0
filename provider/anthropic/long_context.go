package anthropic

import (
	"net/http"
	"strings"
)

const longContextBeta = "context-1m-2025-08-07"

// AskForLongContext implements [provider.LongContextFormat]. It adds the beta that Claude Code sends for "[1m]".
func (Format) AskForLongContext(request http.Header) {
	betas := strings.Join(request.Values("Anthropic-Beta"), ",")
	if !strings.Contains(betas, "context-1m-") {
		request.Set("Anthropic-Beta", strings.TrimPrefix(betas+","+longContextBeta, ","))
	}
}
