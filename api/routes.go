package api

import (
	"log/slog"
	"net/http"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/report"
	"github.com/quorate/quorate/cluster/membership"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/node/inflight"
	"github.com/quorate/quorate/quota"
)

// NewServer returns a server for the whole API, with its limits and timeouts set. It logs only internal errors.
func NewServer(service *node.Service, views Views, log *slog.Logger) *http.Server {
	rt := newRouter(service.Auth, log)
	addOpRoutes(rt, opHandler{service.Calls, service.Reads})
	addNodeRoutes(rt, service, views)
	return rt.server()
}

// NewOpServer returns a server for only reserve, start, extend, settle, release and batch. It needs no node, so a
// benchmark can measure the cost of HTTP and JSON alone.
func NewOpServer(auth handler.Authenticator, calls Submitter, log *slog.Logger) *http.Server {
	rt := newRouter(auth, log)
	addOpRoutes(rt, opHandler{calls: calls})
	return rt.server()
}

func addOpRoutes(rt *router, ops opHandler) {
	rt.add("POST /v1/reservations", agents, light, ops.single(quota.Reserve))
	rt.add("POST /v1/reservations/{id}/start", agents, light, ops.single(quota.Start))
	rt.add("POST /v1/reservations/{id}/extend", agents, ending, ops.single(quota.Extend))
	rt.add("POST /v1/reservations/{id}/settle", agents, ending, ops.single(quota.Settle))
	rt.add("POST /v1/reservations/{id}/release", agents, ending, ops.single(quota.Release))
	rt.add("POST /v1/batch", agents, ending, ops.batch)
}

func addBudgetRoutes(rt *router, budgets budgetHandler) {
	rt.add("GET /v1/budgets", agents|gatewayOnly|readers, costly, budgets.templates)
	rt.add("GET /v1/budgets/{label}", agents|gatewayOnly|readers, costly, budgets.list, "search", "limit", "cursor")
	rt.add("GET /v1/budgets/{label}/{name}", agents|gatewayOnly|readers, light, budgets.get, "name", "agent")
	rt.add("PUT /v1/budgets/{label}/{name}", admins, light, budgets.set, "name", "agent")
	rt.add("DELETE /v1/budgets/{label}/{name}", admins, light, budgets.reset, "name", "agent", "id", "why")
	rt.add("POST /v1/budgets/{label}/{name}/credit", admins, light, budgets.credit, "name", "agent")
}

func addNodeRoutes(rt *router, service *node.Service, views Views) {
	var (
		ledger   = ledgerHandler{service.Queries}
		explain  = explainHandler{service.Queries, service.Reads, views.Overview}
		events   = eventHandler{service.Queries, inflight.NewSlots(maxStreams)}
		usage    = usageHandler{service, report.NewReporter(service.TempDir), rt.problemOf}
		policies = &policyHandler{policies: service.Policies}
		prices   = priceHandler{service.Prices}
		admin    = adminHandler{service.Admin}
		nodes    = clusterHandler{service, inflight.NewSlots(maxBackups)}
		alerts   = alertHandler{service.Reads, views.Notifier}
		pages    = viewHandler{views, inflight.NewSlots(maxScrapes), rt.patterns}
	)
	rt.add("GET /v1/reservations/{id}", agents|readers, light, ledger.reservation)
	rt.add("GET /v1/reservations", agents|readers, costly, ledger.reservations,
		"state", "agent", "pool", "run", "jobs", labelParameter, "limit", "cursor")
	rt.add("GET /v1/headroom", agents|readers, costly, ledger.headroom, "pool", "consistency")
	rt.add("POST /v1/explain", agents|readers, costly, explain.serve)
	rt.add("GET /v1/targets", agents|readers, costly, ledger.targets)
	rt.add("GET /v1/allocations", agents|readers, costly, ledger.allocations)
	rt.add("GET /v1/backpressure", agents|readers, costly, ledger.backpressure, "pool")
	rt.add("GET /v1/events", agents|readers, light, events.serve)
	rt.add("GET /v1/cluster", agents|readers, light, nodes.status)
	rt.add("GET /v1/whoami", agents|gatewayOnly|readers, light, whoAmI(service.Auth))
	rt.add("GET /v1/prices", agents|readers, costly, prices.get, "model", "provider")
	rt.add("GET /v1/usage", agents|gatewayOnly|readers, costly, usage.serve,
		"by", "from", "to", "agent", "target", "model", "pool", "run", labelParameter,
		"search", "top", "order", "limit", "cursor", "format", "items")

	rt.add("GET /v1/overview", readers, costly, pages.overview,
		"pool", "pool_search", "pools", "agent", "agent_search", "agents")
	rt.add("GET /metrics", readers, costly, pages.metrics)
	rt.add("GET /v1/policy", readers, costly, policies.get, "version")
	rt.add("GET /v1/policy/history", readers, costly, policies.history)
	rt.add("GET /v1/audit", readers, costly, admin.audit, "routine")
	rt.add("GET /v1/alerts", readers, costly, alerts.list, "limit", "cursor")

	rt.add("PUT /v1/policy", policyEditors, light, policies.put, "base", "why")
	rt.add("POST /v1/policy/preview", policyEditors, light, policies.preview)
	rt.add("POST /v1/policy/rollback", policyEditors, light, policies.rollBack)
	rt.add("PUT /v1/prices", policyEditors, light, prices.update, "id", "why", "force")
	rt.add("DELETE /v1/prices", policyEditors, light, prices.reset, "id", "why")
	rt.add("POST /v1/pause", admins, light, admin.pause)
	rt.add("POST /v1/resume", admins, light, admin.resume)
	rt.add("POST /v1/adjust", admins, light, admin.adjust)
	rt.add("POST /v1/alerts/test", admins, light, alerts.test)
	rt.add("GET /v1/keys", admins, costly, admin.listKeys,
		"agent", "label", "search", "state", "order", "limit", "cursor")
	rt.add("POST /v1/keys", admins, light, admin.createKey)
	rt.add("DELETE /v1/keys/{id}", admins, light, admin.revokeKey)
	rt.add("POST /v1/cluster/members/{name}/add", admins, light, nodes.changeMembers(membership.Add))
	rt.add("POST /v1/cluster/members/{name}/remove", admins, light, nodes.changeMembers(membership.Remove))
	rt.add("POST /v1/cluster/members/{name}/promote", admins, light, nodes.changeMembers(membership.Promote))
	rt.add("POST /v1/cluster/members/{name}/demote", admins, light, nodes.changeMembers(membership.Demote))
	rt.add("POST /v1/cluster/transfer", admins, light, nodes.changeMembers(membership.Transfer))
	rt.add("GET /v1/backup", admins, light, nodes.backup)
	rt.add("POST /v1/history/write-off", admins, light, admin.writeOff)

	addBudgetRoutes(rt, budgetHandler{service.Budgets})

	rt.add("GET /healthz", anyone, light, nodes.alive)
	rt.add("GET /readyz", anyone, light, nodes.ready)
	rt.add("GET /openapi.json", anyone, light, pages.openAPI)
	rt.add("GET /{$}", anyone, light, pages.home)
	if views.Dashboard != nil {
		rt.mux.Handle("GET /assets/{file...}", withWriteDeadline(views.Dashboard))
	}
}
