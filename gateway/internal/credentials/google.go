package credentials

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"

	"cloud.google.com/go/auth"
	google "cloud.google.com/go/auth/credentials"
	"github.com/tidwall/gjson"

	"github.com/quorate/quorate/provider"
)

func (s *Store) googleSigner(ctx context.Context, source Source) (Signer, error) {
	fetch := func(ctx context.Context) (secret, error) {
		fresh, err := s.fetchGoogle(ctx, source.File)
		if err != nil {
			err = fmt.Errorf("cannot get a token from Google: %w", err)
		}
		return fresh, err
	}
	found, refused, err := s.cache.get(ctx, identity{Source: source, scheme: provider.GoogleOAuth}, fetch)
	sign := func(request *http.Request) error {
		request.Header.Set("Authorization", "Bearer "+found.token)
		return nil
	}
	return Signer{Secret: found.token, Sign: sign, Refused: refused}, err
}

func (s *Store) fetchGoogle(ctx context.Context, file string) (secret, error) {
	found, err := s.findGoogle(file)
	if err != nil {
		return secret{}, err
	}
	token, err := found.Token(ctx)
	if err != nil {
		return secret{}, describeGoogle(err)
	}
	if token.Value == "" || !isOneKey(token.Value) {
		return secret{}, errors.New("the token server's reply has no token")
	}
	return secret{token: token.Value, expires: token.Expiry}, nil
}

// findGoogle returns the credentials in a file that a policy names, or else Google's usual ones.
func (s *Store) findGoogle(file string) (*auth.Credentials, error) {
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	options := &google.DetectOptions{
		Scopes: []string{"https://www.googleapis.com/auth/cloud-platform"},
		Client: &http.Client{Transport: s.cfg.Transport, CheckRedirect: noRedirect, Timeout: fetchTimeout},
		Logger: slog.New(slog.DiscardHandler), // The library's debug log has the tokens in it.
	}
	path := cmp.Or(file, s.cfg.Getenv("GOOGLE_APPLICATION_CREDENTIALS"))
	if path == "" {
		found, err := google.DetectDefault(options)
		if err != nil {
			return nil, errors.New("no credentials were found; set credentials_file or GOOGLE_APPLICATION_CREDENTIALS, " +
				"or give the node a service account")
		}
		return found, nil
	}
	text, err := readFile(path)
	if err != nil {
		return nil, err
	}
	text = strings.TrimPrefix(text, byteOrderMark)
	kind, ok := kindOf(text)
	if !ok {
		return nil, fmt.Errorf("the file %s is not a key file of Google's", path)
	}
	// The other kinds tell the library to run a command, or to read a file or a URL and post what it finds.
	if file != "" && kind != google.ServiceAccount && kind != google.AuthorizedUser {
		return nil, fmt.Errorf("the file %s is not of the type %s or %s, the only ones that credentials_file takes; "+
			"name any other in GOOGLE_APPLICATION_CREDENTIALS", path, google.ServiceAccount, google.AuthorizedUser)
	}
	found, err := google.NewCredentialsFromJSON(kind, []byte(text), options)
	if err != nil {
		return nil, fmt.Errorf("the file %s is not a key file of Google's", path)
	}
	return found, nil
}

// kindOf returns the type of a key file. It reads it with encoding/json, as the library will.
func kindOf(text string) (kind google.CredType, ok bool) {
	var file struct{ Type google.CredType }
	err := json.Unmarshal([]byte(text), &file)
	return file.Type, err == nil && file.Type != ""
}

// describeGoogle says why a token could not be had.
func describeGoogle(err error) error {
	refusal, isRefusal := errors.AsType[*auth.Error](err)
	if !isRefusal || refusal.Response == nil {
		return errors.New(cmp.Or(describeNetwork(err), "the private key, or the token server's reply, is not valid"))
	}
	reason := fmt.Sprintf("the token server answered with status %d", refusal.Response.StatusCode)
	if code := gjson.GetBytes(refusal.Body, "error").Str; errorCode.MatchString(code) {
		reason += " and " + code
	}
	return errors.New(reason)
}
