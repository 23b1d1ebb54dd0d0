// Package credentials finds what a target's requests are signed with: an API key, or the credentials of AWS or Google.
//
// No error of this package repeats a library's own words, since those may quote a file, the output of a command or the
// reply of a token server.
package credentials

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/quorate/quorate/provider"
)

const (
	maxKeyBytes   = 16 << 10
	byteOrderMark = "\ufeff"
)

// Source says where a target's credentials come from. The zero value stands for a cloud's usual credentials, and for no
// key at any other provider.
type Source struct {
	// KeyEnv and KeyFile name an API key. Bearer sends it as a bearer token, whatever the endpoint would do.
	KeyEnv, KeyFile string
	Bearer          bool
	// File names a key file of Google's.
	File string
	// Profile names a profile of AWS's shared configuration, and Role the ARN of a role to assume.
	Profile, Role string
}

// Signer signs the requests of one attempt.
type Signer struct {
	// Secret is what a request carries of the credentials, which no reply may repeat. It is empty if none are sent.
	Secret string
	// Sign adds the credentials to a request that is otherwise complete. It reads the body through GetBody.
	Sign func(*http.Request) error
	// Refused says that the provider may have refused the credentials, so that fetched ones are fetched again.
	Refused func()
}

// Config says how to run a [Store].
type Config struct {
	Getenv func(name string) string
	// IsOwnSecret reports whether a key is one of Quorate's own, which never goes to a provider.
	IsOwnSecret func(key string) bool
	// Transport reaches Google's token servers.
	Transport http.RoundTripper
}

// Store hands out signers, and keeps the clouds' credentials fresh. It is safe for concurrent use.
type Store struct {
	cfg   Config
	cache *cache
}

// NewStore returns a store that has fetched nothing yet.
func NewStore(cfg Config) *Store {
	return &Store{cfg: cfg, cache: newCache()}
}

// Signer returns a signer for requests to a provider. It waits at most fetchTimeout for a cloud's credentials.
func (s *Store) Signer(ctx context.Context, source Source, to provider.Provider) (Signer, error) {
	if source == (Source{}) && to.Signing.KeyEnv != "" && s.cfg.Getenv(to.Signing.KeyEnv) != "" {
		source.KeyEnv = to.Signing.KeyEnv
	}
	switch {
	case source.KeyEnv != "" || source.KeyFile != "":
		return s.keySigner(source, to.Endpoint)
	case to.Signing.Scheme == provider.SigV4:
		return s.awsSigner(ctx, source, to.Signing)
	case to.Signing.Scheme == provider.GoogleOAuth:
		return s.googleSigner(ctx, source)
	}
	return Signer{Sign: func(*http.Request) error { return nil }, Refused: func() {}}, nil
}

func (s *Store) keySigner(source Source, endpoint provider.Endpoint) (Signer, error) {
	key, err := s.readKey(source)
	sign := func(request *http.Request) error {
		if source.Bearer {
			request.Header.Set("Authorization", "Bearer "+key)
		} else {
			endpoint.Sign(request, key)
		}
		return nil
	}
	return Signer{Secret: key, Sign: sign, Refused: func() {}}, err
}

// readKey reads a file each time, so that the key can be rotated.
func (s *Store) readKey(source Source) (key string, err error) {
	place := "the variable " + source.KeyEnv
	if source.KeyEnv != "" {
		key = s.cfg.Getenv(source.KeyEnv)
	} else {
		place = "the file " + source.KeyFile
		key, err = readFile(source.KeyFile)
	}
	key = strings.TrimSpace(strings.TrimPrefix(key, byteOrderMark))
	switch {
	case err != nil:
		return "", err
	case key == "":
		return "", errors.New(place + " is empty or not set")
	case !isOneKey(key):
		return "", errors.New(place + " holds more than a key")
	case s.cfg.IsOwnSecret(key):
		return "", errors.New("the policy names a secret of Quorate's own, which never goes to a provider")
	default:
		return key, nil
	}
}

// isOneKey reports whether a text is short and printable enough for a header.
func isOneKey(text string) bool {
	return len(text) < maxKeyBytes && !strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' })
}

// readFile returns the first maxKeyBytes of a file.
func readFile(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")} // A pipe would block.
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxKeyBytes))
	return string(text), err
}
