package mock

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

// TokenPath is where a Handler with a provider on Vertex gives access tokens for signed assertions.
const TokenPath = "/token"

const (
	assertionGrant = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	cloudScope     = "https://www.googleapis.com/auth/cloud-platform"
	tokenPrefix    = "ya29."
)

// serviceAccountKey is shared by all service accounts, because making a key takes a tenth of a second.
var serviceAccountKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, _ := rsa.GenerateKey(rand.Reader, 2048) // It fails only for a size that is too small.
	return key
})

// googleTokens is what an Account knows of the access tokens that it has issued. A token holds its own number and
// expiry, so no list of them is kept.
type googleTokens struct {
	url             string
	life            time.Duration
	issued, expired int64 // The tokens numbered up to expired have been ended early.
}

// ServiceAccount returns the key file of the account's service account. tokenURL is the address of the Handler's
// server, followed by TokenPath.
func (a *Account) ServiceAccount(project, tokenURL string) []byte {
	der, _ := x509.MarshalPKCS8PrivateKey(serviceAccountKey()) // It fails only for an unknown kind of key.
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens.url = tokenURL
	return encode(object{
		"type": "service_account", "project_id": project, "client_email": a.ServiceAccountEmail(), "client_id": "1",
		"private_key_id": "1", "private_key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
		"token_uri": tokenURL,
	})
}

// ServiceAccountEmail returns the name of the account's service account, which Revoke takes.
func (a *Account) ServiceAccountEmail() string { return strings.ToLower(a.idPrefix) + "@mock.invalid" }

// SetTokenLife sets how long new access tokens last. The default is an hour.
func (a *Account) SetTokenLife(life time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens.life = life
}

// ExpireTokens ends all access tokens issued so far, before the time that their holders were told.
func (a *Account) ExpireTokens() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens.expired = a.tokens.issued
}

// TokensIssued returns how many access tokens the account has issued.
func (a *Account) TokensIssued() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tokens.issued
}

func (s router) token(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", jsonType)
	reply, err := s.exchangeAssertion(r.PostFormValue("grant_type"), r.PostFormValue("assertion"))
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		reply = object{"error": "invalid_grant", "error_description": err.Error()}
	}
	_, _ = w.Write(encode(reply)) // An error only means that the caller has gone.
}

func (s router) exchangeAssertion(grant, assertion string) (object, error) {
	if grant != assertionGrant {
		return nil, errors.New("the grant_type must be " + assertionGrant)
	}
	claims, err := verifiedClaims(assertion)
	if err != nil {
		return nil, err
	}
	for _, p := range s {
		if p.config.Cloud == Vertex && p.config.Account.ServiceAccountEmail() == claims.Get("iss").Str {
			return p.config.Account.issueToken(claims)
		}
	}
	return nil, errors.New("account not found")
}

// verifiedClaims returns the claims of a JSON Web Token that a service account has signed.
func verifiedClaims(assertion string) (gjson.Result, error) {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return gjson.Result{}, errors.New("the assertion is not a JWT")
	}
	header, headerErr := base64.RawURLEncoding.DecodeString(parts[0])
	claims, claimsErr := base64.RawURLEncoding.DecodeString(parts[1])
	signed, signedErr := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	keyErr := rsa.VerifyPKCS1v15(&serviceAccountKey().PublicKey, crypto.SHA256, digest[:], signed)
	if cmp.Or(headerErr, claimsErr, signedErr, keyErr) != nil || gjson.GetBytes(header, "alg").Str != "RS256" {
		return gjson.Result{}, errors.New("invalid JWT signature")
	}
	return gjson.ParseBytes(claims), nil
}

func (a *Account) issueToken(claims gjson.Result) (object, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	now, from, until := time.Now(), time.Unix(claims.Get("iat").Int(), 0), time.Unix(claims.Get("exp").Int(), 0)
	switch {
	case a.revoked[a.ServiceAccountEmail()]:
		return nil, errors.New("the service account is disabled")
	case claims.Get("aud").Str != a.tokens.url:
		return nil, errors.New("the audience must be the token endpoint")
	case !slices.Contains(strings.Fields(claims.Get("scope").Str), cloudScope):
		return nil, errors.New("the scope must include " + cloudScope)
	case from.After(now.Add(maxSkew)) || until.Before(now) || until.Sub(from) > time.Hour+maxSkew:
		return nil, errors.New("the assertion must be short-lived and in a reasonable timeframe")
	}
	a.tokens.issued++
	life := cmp.Or(a.tokens.life, time.Hour)
	token := tokenPrefix + a.idPrefix + "." + decimal(a.tokens.issued) + "." + decimal(now.Add(life).UnixMilli())
	return object{"access_token": token, "token_type": "Bearer", "expires_in": int64(life / time.Second)}, nil
}

// tokenHolder returns the name under which the account knows the holder of an access token.
func (a *Account) tokenHolder(token string) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.Contains(a.keys, token) {
		return token, nil
	}
	rest, ours := strings.CutPrefix(token, tokenPrefix+a.idPrefix+".")
	first, second, _ := strings.Cut(rest, ".")
	number, _ := strconv.ParseInt(first, 10, 64) // A malformed token reads as an expired one.
	expiry, _ := strconv.ParseInt(second, 10, 64)
	if !ours || number <= a.tokens.expired || time.Now().UnixMilli() >= expiry {
		return "", errors.New("request had invalid authentication credentials: expected an OAuth 2 access token")
	}
	return a.ServiceAccountEmail(), nil
}
