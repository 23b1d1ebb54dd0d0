package credentials

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/config"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/quorate/quorate/provider"
)

// sigV4 is shared, because it remembers the keys that it derives.
var sigV4 = v4.NewSigner()

func (s *Store) awsSigner(ctx context.Context, source Source, scope provider.Signing) (Signer, error) {
	fetch := func(ctx context.Context) (secret, error) { return s.fetchAWS(ctx, source, scope.Region) }
	found, refused, err := s.cache.get(ctx, identity{source, provider.SigV4, scope.Region}, fetch)
	keys := aws.Credentials{AccessKeyID: found.id, SecretAccessKey: found.key, SessionToken: found.token}
	sign := func(request *http.Request) error {
		hash, err := hashBody(request)
		if err != nil {
			return err
		}
		// A proxy may change other headers, so only those are signed that AWS insists on.
		signed := request.Clone(request.Context())
		maps.DeleteFunc(signed.Header, func(name string, _ []string) bool {
			return name != "Content-Type" && !strings.HasPrefix(name, "X-Amz")
		})
		err = sigV4.SignHTTP(request.Context(), keys, signed, hash, scope.Service, scope.Region, time.Now())
		maps.Copy(request.Header, signed.Header)
		request.Host, request.URL = signed.Host, signed.URL // The signer puts both in their canonical form.
		return err
	}
	return Signer{Secret: cmp.Or(found.token, found.id), Sign: sign, Refused: refused}, err
}

// hashBody returns the SHA-256 of a request's body in hex.
func hashBody(request *http.Request) (string, error) {
	hash := sha256.New()
	if request.Body != nil && request.Body != http.NoBody {
		if request.GetBody == nil {
			return "", errors.New("a body that can be read only once cannot be signed")
		}
		body, err := request.GetBody()
		if err != nil {
			return "", err
		}
		defer body.Close()
		if _, err := io.Copy(hash, body); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// fetchAWS asks AWS's usual chain of providers, and then assumes the source's role.
func (s *Store) fetchAWS(ctx context.Context, source Source, region string) (secret, error) {
	options := []func(*config.LoadOptions) error{config.WithRegion(region), config.WithLogger(logging.Nop{})}
	id, key := s.cfg.Getenv("AWS_ACCESS_KEY_ID"), s.cfg.Getenv("AWS_SECRET_ACCESS_KEY")
	switch {
	case source.Profile != "":
		options = append(options, config.WithSharedConfigProfile(source.Profile))
	case id != "" && key != "": // These come first in the chain too, which would not read them through Getenv.
		static := awscredentials.NewStaticCredentialsProvider(id, key, s.cfg.Getenv("AWS_SESSION_TOKEN"))
		options = append(options, config.WithCredentialsProvider(static))
	}
	loaded, err := config.LoadDefaultConfig(ctx, options...)
	if err != nil {
		return secret{}, describeAWS(source, err, "AWS's shared configuration is not valid")
	}
	from := loaded.Credentials
	if source.Role != "" {
		from = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(loaded), source.Role, func(o *stscreds.AssumeRoleOptions) {
			o.RoleSessionName = "quorate"
		})
	}
	found, err := from.Retrieve(ctx)
	if err != nil {
		return secret{}, describeAWS(source, err, "none were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "+
			"give the node a role, renew its login, or name a Bedrock key with api_key_env")
	}
	fresh := secret{id: found.AccessKeyID, key: found.SecretAccessKey, token: found.SessionToken}
	if !isOneKey(fresh.id + fresh.token) {
		return secret{}, describeAWS(source, nil, "they have a space or a line break in them")
	}
	if found.CanExpire {
		fresh.expires = found.Expires
	}
	return fresh, nil
}

// errorCode matches what is safe to repeat of a server's error.
var errorCode = regexp.MustCompile(`^[A-Za-z_.]{1,48}$`)

// describeAWS says why AWS's library failed, or else gives the usual reason.
func describeAWS(source Source, err error, reason string) error {
	refusal, isRefusal := errors.AsType[smithy.APIError](err)
	operation, _ := errors.AsType[*smithy.OperationError](err)
	switch {
	case errors.As(err, new(config.SharedConfigProfileNotExistError)):
		reason = "AWS's shared configuration has no such profile"
	case errors.As(err, new(*processcreds.ProviderError)):
		reason = "the profile's credential_process failed"
	case isRefusal && errorCode.MatchString(refusal.ErrorCode()):
		reason = "AWS answered " + refusal.ErrorCode()
	case operation != nil && operation.ServiceID == sts.ServiceID && !strings.Contains(err.Error(), "IMDS"):
		reason = cmp.Or(describeNetwork(err), reason)
	}
	switch {
	case source.Role != "":
		return fmt.Errorf("cannot get AWS credentials for the role %s: %s", source.Role, reason)
	case source.Profile != "":
		return fmt.Errorf("cannot get AWS credentials for the profile %q: %s", source.Profile, reason)
	}
	return errors.New("cannot get AWS credentials: " + reason)
}
