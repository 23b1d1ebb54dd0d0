package credentials

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/openai"
)

const hidden = "s3cr3t"

var (
	atAWS = provider.Provider{
		Endpoint: openai.Endpoint{},
		Signing:  provider.Signing{Scheme: provider.SigV4, Service: "bedrock", Region: "us-east-1", KeyEnv: "BEDROCK_KEY"},
	}
	atGoogle = provider.Provider{Signing: provider.Signing{Scheme: provider.GoogleOAuth}}
)

func write(t *testing.T, text string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func serve(t *testing.T, handler http.HandlerFunc) (url string) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// isolateAWS leaves AWS's library nothing but one file of configuration, and one server for all its services.
func isolateAWS(t *testing.T, configuration, server string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", write(t, configuration))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", write(t, ""))
	t.Setenv("AWS_ENDPOINT_URL", server)
}

// authorization returns the header with which a new store signs a request, or else its error.
func authorization(t *testing.T, variables map[string]string, source Source, to provider.Provider) string {
	t.Helper()
	store := NewStore(Config{
		Getenv: func(name string) string { return variables[name] }, IsOwnSecret: func(string) bool { return false },
		Transport: new(http.Transport),
	})
	signer, err := store.Signer(t.Context(), source, to)
	request := httptest.NewRequest(http.MethodGet, "http://localhost/", nil)
	if err == nil {
		err = signer.Sign(request)
	}
	if err != nil && strings.Contains(err.Error(), hidden) {
		t.Errorf("a secret is in the error %q", err)
	}
	if err != nil {
		return err.Error()
	}
	return request.Header.Get("Authorization")
}

func TestEachSourceOfAWSSignsAsItselfOrSaysWhyNot(t *testing.T) {
	const role = "arn:aws:iam::123456789012:role/"
	sts := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("RoleArn") != role+"open" {
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>"+hidden,
				"</Message></Error></ErrorResponse>")
			return
		}
		_, credential, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		caller, _, _ := strings.Cut(credential, "/")
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLEOF%s</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleResult></AssumeRoleResponse>`, caller)
	})
	isolateAWS(t, "[profile second]\naws_access_key_id=SECOND\naws_secret_access_key="+hidden+
		"\n[profile broken]\ncredential_process=echo "+hidden, sts)
	keys := map[string]string{"AWS_ACCESS_KEY_ID": "FIRST", "AWS_SECRET_ACCESS_KEY": hidden}
	both := map[string]string{"AWS_ACCESS_KEY_ID": "FIRST", "AWS_SECRET_ACCESS_KEY": hidden, "BEDROCK_KEY": "usual"}
	for _, c := range []struct {
		variables map[string]string
		source    Source
		want      string
	}{
		{keys, Source{}, "Credential=FIRST/"},
		{both, Source{}, "Bearer usual"},
		{both, Source{Profile: "second"}, "Credential=SECOND/"},
		{both, Source{Role: role + "open"}, "Credential=ROLEOFFIRST/"},
		{keys, Source{Profile: "second", Role: role + "open"}, "Credential=ROLEOFSECOND/"},
		{keys, Source{KeyEnv: "UNSET"}, "UNSET is empty or not set"},
		{keys, Source{Role: role + "closed"}, "role/closed: AWS answered AccessDenied"},
		{keys, Source{Profile: "third"}, "has no such profile"},
		{keys, Source{Profile: "broken"}, "credential_process failed"},
		{nil, Source{}, "none were found"},
	} {
		if got := authorization(t, c.variables, c.source, atAWS); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.source, got, c.want)
		}
	}
}

func TestAKeyFileOfGooglesGivesATokenAndNothingElse(t *testing.T) {
	var posts atomic.Int64
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		posts.Add(1)
		if r.URL.Path == "/refuses" {
			http.Error(w, `{"error":"invalid_grant","error_description":"`+hidden+`"}`, http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"token","token_type":"Bearer","expires_in":3600}`)
	})
	key := mock.NewAccount().ServiceAccount("acme", server+"/token")
	// Such a file has the library read another, and post it.
	federated := write(t, fmt.Sprintf(`{"type":"service_account","TYPE":"external_account","audience":"a",
		"subject_token_type":"b","token_url":%q,"credential_source":{"file":%q}}`, server, write(t, hidden)))
	for _, c := range []struct {
		file, want string
		posts      int64
	}{
		{write(t, byteOrderMark+string(key)), "Bearer token", 1},
		{write(t, strings.Replace(string(key), "/token", "/refuses", 1)), "status 400 and invalid_grant", 1},
		{write(t, `{"type":"service_account","client_email":"a","private_key":"`+hidden+`"}`), "is not valid", 0},
		{write(t, hidden), "is not a key file", 0},
		{t.TempDir(), "not a regular file", 0},
		{federated, "the only ones that credentials_file takes", 0},
	} {
		got := authorization(t, nil, Source{File: c.file}, atGoogle)
		if n := posts.Swap(0); !strings.Contains(got, c.want) || n != c.posts {
			t.Errorf("got %q after %d posts, want %q after %d", got, n, c.want, c.posts)
		}
	}
	ofOperator := map[string]string{"GOOGLE_APPLICATION_CREDENTIALS": federated}
	if got := authorization(t, ofOperator, Source{}, atGoogle); got != "Bearer token" {
		t.Errorf("the node's own federated credentials give %q", got)
	}
}

// issuer hands out numbered tokens that last an hour.
type issuer struct {
	cache   *cache
	fetches atomic.Int64
	delay   time.Duration
	err     error
}

func (i *issuer) fetch(ctx context.Context) (secret, error) {
	number := i.fetches.Add(1)
	select {
	case <-time.After(i.delay):
	case <-ctx.Done():
		time.Sleep(time.Second)
	}
	return secret{token: fmt.Sprint("t", number), expires: time.Now().Add(time.Hour)}, i.err
}

// expect checks the token or the error that a call gets, and how long it waits. It lets a background fetch begin.
func (i *issuer) expect(t *testing.T, want string, wait time.Duration) (refused func()) {
	t.Helper()
	began := time.Now()
	got, refused, err := i.cache.get(t.Context(), identity{}, i.fetch)
	if !strings.Contains(fmt.Sprint(got.token, err), want) || time.Since(began) != wait {
		t.Errorf("got %q and %v after %v, want %q after %v", got.token, err, time.Since(began), want, wait)
	}
	synctest.Wait()
	return refused
}

func TestATokenIsRenewedBeforeACallMustWaitForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{cache: newCache(), delay: time.Second}
		for range 3 {
			go func() { _, _, _ = i.cache.get(t.Context(), identity{}, i.fetch) }()
		}
		i.expect(t, "t1", time.Second)
		time.Sleep(44 * time.Minute)
		i.expect(t, "t1", 0)
		time.Sleep(2 * time.Minute)
		i.expect(t, "t1", 0)
		time.Sleep(2 * time.Second)

		// A token that is refused is fetched again, but not at once after a fetch.
		i.expect(t, "t2", 0)()
		time.Sleep(retryAfter)
		i.expect(t, "t2", 0)()
		time.Sleep(2 * time.Second)
		i.expect(t, "t3", 0)

		// While the token server is down, the old token serves until it expires.
		i.err = errors.New("down")
		time.Sleep(59 * time.Minute)
		i.expect(t, "t3", 0)
		time.Sleep(time.Minute)
		i.expect(t, "down", time.Second)
	})
}

func TestOnlyTheFirstCallsWaitForAServerThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := &issuer{cache: newCache(), delay: time.Hour}
		i.expect(t, "did not come within 10s", fetchTimeout)
		i.expect(t, "did not come within 10s", 0)
		time.Sleep(retryAfter)
		i.delay = 2 * time.Second
		i.expect(t, "did not come within 10s", 0)
		time.Sleep(3 * time.Second)
		i.expect(t, "t2", 0)
	})
}
