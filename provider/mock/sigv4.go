package mock

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

const (
	signingAlgorithm = "AWS4-HMAC-SHA256"
	unsignedPayload  = "UNSIGNED-PAYLOAD"
	// maxSkew is how far from the server's time a signed request or assertion may be dated.
	maxSkew = 5 * time.Minute
)

// AWSKey is an access key of AWS. Only a temporary one has a SessionToken.
type AWSKey struct{ ID, Secret, SessionToken string }

// AddAWSKey lets key sign calls to Bedrock. Revoke takes its ID.
func (a *Account) AddAWSKey(key AWSKey) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.awsKeys[key.ID] = key
}

func (a *Account) awsKey(id string) (AWSKey, bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key, ok := a.awsKeys[id]
	return key, ok
}

// takesBedrockKey reports whether key is one of the account's API keys, or the account has no credentials at all.
func (a *Account) takesBedrockKey(key string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Contains(a.keys, key) || len(a.keys)+len(a.awsKeys) == 0
}

// A signature is what the Authorization header of a request says under Signature Version 4.
type signature struct {
	keyID, value string
	scope        []string // the day, the region, the service and "aws4_request"
	headers      []string
}

func readSignature(authorization string) (signature, error) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(strings.TrimPrefix(authorization, signingAlgorithm), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(field), "=")
		fields[name] = value
	}
	credential := strings.Split(fields["Credential"], "/")
	if len(credential) != 5 || credential[4] != "aws4_request" {
		return signature{}, errors.New("the credential must have the form keyid/date/region/service/aws4_request")
	}
	return signature{credential[0], fields["Signature"], credential[1:], strings.Split(fields["SignedHeaders"], ";")}, nil
}

// checkSignature returns the id of the access key that signed a request.
func (config Config) checkSignature(r *http.Request, body []byte) (string, error) {
	s, err := readSignature(r.Header.Get("Authorization"))
	if err != nil {
		return "", err
	}
	service, payload := "bedrock", hexHash(string(body))
	if config.Cloud == BedrockMantle {
		service = "bedrock-mantle"
		if r.Header.Get("X-Amz-Content-Sha256") == unsignedPayload {
			payload = unsignedPayload
		}
	}
	key, known := config.Account.awsKey(s.keyID)
	date := r.Header.Get("X-Amz-Date")
	signed, err := time.Parse("20060102T150405Z", date)
	switch {
	case !known || r.Header.Get("X-Amz-Security-Token") != key.SessionToken:
		return "", errors.New("the security token included in the request is invalid")
	case err != nil || time.Since(signed).Abs() > maxSkew || s.scope[0] != signed.Format("20060102"):
		return "", fmt.Errorf("signature expired: the request is dated %q", date)
	case config.Location != "" && s.scope[1] != config.Location:
		return "", fmt.Errorf("credential should be scoped to a valid region, not %q", s.scope[1])
	case s.scope[2] != service:
		return "", fmt.Errorf("credential should be scoped to correct service: %q", service)
	case !slices.Contains(s.headers, "host") || !slices.Contains(s.headers, "x-amz-date"):
		return "", errors.New("'host' and 'x-amz-date' must be among the signed headers")
	case s.value != s.calculate(key.Secret, date, canonicalRequest(r, s.headers, payload)):
		return "", errors.New("the request signature we calculated does not match the signature you provided")
	}
	return key.ID, nil
}

func (s signature) calculate(secret, date, request string) string {
	toSign := strings.Join([]string{signingAlgorithm, date, strings.Join(s.scope, "/"), hexHash(request)}, "\n")
	key := []byte("AWS4" + secret)
	for _, part := range s.scope {
		key = keyedHash(key, part)
	}
	return hex.EncodeToString(keyedHash(key, toSign))
}

// canonicalRequest returns the text that a signature covers. The path, which is already escaped, is escaped again.
func canonicalRequest(r *http.Request, headers []string, payload string) string {
	path, _, _ := strings.Cut(r.RequestURI, "?") // A prefix may have been stripped from r.URL.
	if !strings.HasPrefix(path, "/") {
		path = r.URL.EscapedPath()
	}
	path = strings.NewReplacer("%2F", "/", "+", "%20").Replace(url.QueryEscape(path))
	query := r.URL.Query()
	for _, values := range query {
		slices.Sort(values)
	}
	lines := []string{r.Method, path, strings.ReplaceAll(query.Encode(), "+", "%20")}
	for _, name := range headers {
		value := strings.Join(r.Header.Values(name), ",")
		switch name {
		case "host":
			value = r.Host
		case "content-length":
			value = decimal(r.ContentLength)
		}
		lines = append(lines, name+":"+strings.Join(strings.Fields(value), " "))
	}
	return strings.Join(append(lines, "", strings.Join(headers, ";"), payload), "\n")
}

func hexHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

func keyedHash(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}
