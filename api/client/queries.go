package client

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/api/wire"
)

// Reservation reads the reservation with this id.
func (c *Client) Reservation(ctx context.Context, id string) (wire.Reservation, error) {
	req := get(reservationPath(id))
	req.id = id
	return call[wire.Reservation](ctx, c.failover, req)
}

// ReservationQuery selects a page of reservations. An empty field selects all. Agent may end in a star.
type ReservationQuery struct {
	States           []wire.State
	Agent, Pool, Run string
	// Labels are pairs that a call must all have.
	Labels map[string]string
	// Cursor is the NextCursor of the previous page.
	Cursor string
	// Limit is the size of a page, from 1 to 1,000. It defaults to 100.
	Limit int
	// Jobs selects only the reservations of batches and background responses.
	Jobs bool
}

// Reservations reads one page of the reservations that q selects.
func (c *Client) Reservations(ctx context.Context, q ReservationQuery) (wire.ReservationPage, error) {
	parameters := query{
		"state": commaList(q.States), "agent": q.Agent, "pool": q.Pool, "run": q.Run,
		"cursor": q.Cursor, "limit": nonZero(q.Limit),
	}
	if q.Jobs {
		parameters["jobs"] = "true"
	}
	return call[wire.ReservationPage](ctx, c.failover, get("/v1/reservations"+parameters.encodeWithLabels(q.Labels)))
}

// HeadroomQuery selects what [Client.Headroom] reads.
type HeadroomQuery struct {
	// Pool is one pool's name, or empty for all pools.
	Pool string
	// Stale reads the answering node's own copy of the ledger, which needs no quorum but may be out of date.
	Stale bool
}

// Headroom reads what is left of the pools' limits.
func (c *Client) Headroom(ctx context.Context, q HeadroomQuery) (wire.Headroom, error) {
	params := query{"pool": q.Pool}
	if q.Stale {
		params["consistency"] = "stale"
	}
	return call[wire.Headroom](ctx, c.failover, get("/v1/headroom"+params.encode()))
}

// Explain says what would happen to a reserve, and why. It changes nothing. A call that would be refused for lack of
// room is not an error: see the explanation's Refusal.
func (c *Client) Explain(ctx context.Context, req wire.ReserveRequest) (wire.Explanation, error) {
	return c.ExplainCall(ctx, wire.ExplainRequest{ReserveRequest: req})
}

// ExplainCall is like [Client.Explain], for a call through the gateway, which may be translated for some targets.
func (c *Client) ExplainCall(ctx context.Context, req wire.ExplainRequest) (wire.Explanation, error) {
	explain := post("/v1/explain", "", req)
	explain.readOnly = true
	return call[wire.Explanation](ctx, c.failover, explain)
}

// Allocations reads how the contended limits are divided between agent profiles, and the decisions that led there.
func (c *Client) Allocations(ctx context.Context) (wire.Allocations, error) {
	return call[wire.Allocations](ctx, c.failover, get("/v1/allocations"))
}

// Targets reads what the cluster has learned from the providers' replies: which targets are stopped, and which limits
// have been adjusted.
func (c *Client) Targets(ctx context.Context) (wire.Targets, error) {
	return call[wire.Targets](ctx, c.failover, get("/v1/targets"))
}

// Backpressure reads the state of one pool's queue or, if pool is empty, of every pool's.
func (c *Client) Backpressure(ctx context.Context, pool string) (wire.Backpressure, error) {
	return call[wire.Backpressure](ctx, c.failover, get("/v1/backpressure"+query{"pool": pool}.encode()))
}

// OverviewQuery selects what [Client.Overview] reads. The zero value reads the first items of every list.
type OverviewQuery struct {
	// Pool and Agent are each a name, or a pattern with one trailing star.
	Pool, Agent string
	// PoolSearch and AgentSearch are text that the name must contain, in upper or lower case.
	PoolSearch, AgentSearch string
	// Pools is how many pools to list: 6 by default and 24 at most. Agents is 25 by default and 200 at most.
	Pools, Agents int
}

// Overview reads the state of the fleet as the answering node sees it. It needs no quorum.
func (c *Client) Overview(ctx context.Context, q OverviewQuery) (wire.Overview, error) {
	return call[wire.Overview](ctx, c.failover, get("/v1/overview"+query{
		"pool": q.Pool, "agent": q.Agent, "pool_search": q.PoolSearch, "agent_search": q.AgentSearch,
		"pools": nonZero(q.Pools), "agents": nonZero(q.Agents),
	}.encode()))
}

// Cluster reads the cluster's members and leader as the answering node sees them. It needs no quorum.
func (c *Client) Cluster(ctx context.Context) (wire.Cluster, error) {
	return call[wire.Cluster](ctx, c.failover, get("/v1/cluster"))
}

// WhoAmI reads what the client's own key or token is. It needs no quorum.
func (c *Client) WhoAmI(ctx context.Context) (wire.Caller, error) {
	return call[wire.Caller](ctx, c.failover, get("/v1/whoami"))
}

// OpenAPI reads the OpenAPI document that describes the API.
func (c *Client) OpenAPI(ctx context.Context) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c.failover, get("/openapi.json"))
}

// Alive returns nil if some node is running. It asks each node at most once.
func (c *Client) Alive(ctx context.Context) error { return probe(ctx, c.failover, "/healthz") }

// Ready returns nil if some node can get a commit and has a policy. It asks each node at most once.
func (c *Client) Ready(ctx context.Context) error { return probe(ctx, c.failover, "/readyz") }

func probe(ctx context.Context, f *failover, path string) error {
	req := get(path)
	req.oneRound = true
	_, err := call[wire.Health](ctx, f, req)
	return err
}

type query map[string]string

// encode returns the query with its leading question mark, or nothing if every parameter is empty.
func (q query) encode() string { return q.encodeWithLabels(nil) }

// encodeWithLabels adds the parameter label once for each pair.
func (q query) encodeWithLabels(labels map[string]string) string {
	values := url.Values{}
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		values.Add("label", label+"="+labels[label])
	}
	for name, value := range q {
		if value != "" {
			values.Set(name, value)
		}
	}
	return strings.TrimSuffix("?"+values.Encode(), "?")
}

func nonZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

func commaList[Name ~string](names []Name) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = string(name)
	}
	return strings.Join(texts, ",")
}
