package client

import (
	"context"
	"net/http"
	"strconv"

	"github.com/quorate/quorate/api/wire"
)

// Policy reads the policy in force.
func (c *Client) Policy(ctx context.Context) (wire.Policy, error) {
	return call[wire.Policy](ctx, c, get("/v1/policy"))
}

// PolicyVersion reads one version, while its file is kept.
func (c *Client) PolicyVersion(ctx context.Context, version uint64) (wire.Policy, error) {
	return call[wire.Policy](ctx, c, get("/v1/policy?version="+strconv.FormatUint(version, 10)))
}

// PolicyHistory lists the versions that are remembered, newest first.
func (c *Client) PolicyHistory(ctx context.Context) ([]wire.PolicyVersion, error) {
	history, err := call[wire.PolicyHistory](ctx, c, get("/v1/policy/history"))
	return history.Versions, err
}

// PolicyChange says how [Client.ChangePolicy] puts a file in force.
type PolicyChange struct {
	// Base, if set, is the version that it must replace, or 0 for none. If another is in force, the
	// change is refused with [wire.PolicyChanged].
	Base *uint64
	Why  string
}

// SetPolicy applies a policy file, in YAML or JSON. If it is refused, the problem's Errors say where.
func (c *Client) SetPolicy(ctx context.Context, file []byte) (wire.Policy, error) {
	return c.ChangePolicy(ctx, file, PolicyChange{})
}

// ChangePolicy is SetPolicy with a reason, and a guard against overwriting somebody else's change.
func (c *Client) ChangePolicy(ctx context.Context, file []byte, change PolicyChange) (wire.Policy, error) {
	query := map[string]string{"why": change.Why}
	if change.Base != nil {
		query["base"] = strconv.FormatUint(*change.Base, 10)
	}
	return call[wire.Policy](ctx, c, request{method: http.MethodPut, path: withQuery("/v1/policy", query), contentType: "application/yaml", body: file})
}

// PreviewPolicy says what applying a file would do to each budget, and changes nothing.
func (c *Client) PreviewPolicy(ctx context.Context, file []byte) (wire.PolicyPreview, error) {
	preview := request{method: http.MethodPost, path: "/v1/policy/preview", contentType: "application/yaml", body: file}
	return call[wire.PolicyPreview](ctx, c, preview)
}

// RollBackPolicy applies an earlier version's file again, as a new version.
func (c *Client) RollBackPolicy(ctx context.Context, req wire.RollbackRequest) (wire.Policy, error) {
	if req.Version == 0 && req.Base == nil { // To a retry, "the previous" would be the one just undone.
		current, err := c.Policy(ctx)
		if err != nil {
			return wire.Policy{}, err
		}
		req.Base = &current.Version
	}
	return call[wire.Policy](ctx, c, post("/v1/policy/rollback", "", req))
}
