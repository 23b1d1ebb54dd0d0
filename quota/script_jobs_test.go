package quota_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/quota"
)

func fieldsOf(words []string) map[string]string {
	fields := map[string]string{"agent": "a"}
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		fields[key] = value
	}
	return fields
}

func ownerIn(fields map[string]string) quota.Owner {
	return quota.Owner{Agent: fields["agent"], Labels: parseLabels(fields["bound"])}
}

func (h *harness) accountOf(target string) quota.Account {
	return quota.AccountOf(h.Compiled().Target(target))
}

// parseOp adds to the function of that name: "background", on=TARGET for an account, and stored=ID for a response.
func (h *harness) parseOp(words []string) quota.Op {
	op, fields := parseOp(words), fieldsOf(words[2:])
	if slices.Contains(words, "background") {
		op.Request.Job = &quota.JobRequest{Kind: quota.ResponseObject}
	}
	if op.Request != nil && fields["on"] != "" {
		op.Request.Gateway = cmp.Or(op.Request.Gateway, new(quota.GatewayRequest))
		op.Request.Gateway.Account = h.accountOf(fields["on"])
	}
	if id := fields["stored"]; id != "" {
		op.Object = &quota.Object{ID: id, Kind: quota.ResponseObject, Owner: ownerIn(fields), Account: h.accountOf("m")}
	}
	return op
}

// reservesOf returns the reserves of a batch. Each part is written ROUTE:REQUESTS, where the requests are joined by
// a plus and each is COUNTxINPUT/OUTPUT. The output may be "open". /unseen or /search may follow.
func reservesOf(id string, account quota.Account, parts []string, fields map[string]string) quota.Batch {
	batch := quota.Batch{Atomic: true}
	for i, part := range parts {
		route, requests, _ := strings.Cut(part, ":")
		job := &quota.JobRequest{Kind: quota.BatchObject, Workload: new(billing.Workload)}
		for request := range strings.SplitSeq(requests, "+") {
			var count, input, output int64
			_, _ = fmt.Sscanf(request, "%dx%d/%d", &count, &input, &output) // An open request has no output.
			bounds := billing.Bounds{
				OpenEnded: strings.Contains(request, "/open"), UnseenInput: strings.Contains(request, "/unseen"),
			}
			if strings.Contains(request, "/search") {
				bounds.Items = parseItems("web_searches:2")
			}
			for range count {
				must(0, job.Workload.Add(&bounds, input, output))
			}
		}
		_, input, output := job.Workload.Totals()
		op := quota.Op{Verb: quota.Reserve, ID: id, FromGateway: true, Key: fields["key"], Bound: ownerIn(fields).Labels}
		op.Request = &quota.Request{
			Agent: fields["agent"], Route: route, Run: fields["run"], Labels: parseLabels(fields["labels"]), Start: true,
			InputTokens: &input, OutputTokens: output, Gateway: &quota.GatewayRequest{Account: account}, Job: job,
		}
		if i > 0 {
			op.ID, job.ID = fmt.Sprintf("%s.%d", id, i), id
		}
		batch.Ops = append(batch.Ops, op)
	}
	return batch
}

// jobs reads "batch ID PART,PART on=TARGET", "bind ID OBJECT", "results ID RESULT…", "refused ID" and "giveup ID", and
// the questions "jobs", "lost" and "report".
func (h *harness) jobs(words []string) string {
	h.wait(0)
	var batch quota.Batch
	switch words[0] {
	case "jobs", "lost", "report":
		return h.showJobs(words[0])
	case "batch":
		fields := fieldsOf(words[3:])
		batch = reservesOf(words[1], h.accountOf(cmp.Or(fields["on"], "m")), strings.Split(words[2], ","), fields)
	default:
		job := h.Job(words[1])
		if job == nil {
			return "no job"
		}
		batch.Ops = h.stepsOf(job, words)
	}
	var shown []string
	for _, result := range h.apply(fromGateway(batch)) {
		text := showResult(result)
		if r := result.Reservation; r != nil && words[0] == "batch" {
			text = r.Target + " $" + r.Ceiling.String()
		}
		shown = append(shown, text)
	}
	return strings.Join(slices.Compact(shown), ", ")
}

func fromGateway(batch quota.Batch) quota.Batch {
	for i := range batch.Ops {
		batch.Ops[i].FromGateway = true
	}
	return batch
}

// stepsOf reads each result as MODEL:INPUT/OUTPUT/CACHED/SEARCHES, or as MODEL:unread. Every one names the standard
// tier, as OpenAI's do.
func (h *harness) stepsOf(job *quota.Job, words []string) []quota.Op {
	switch words[0] {
	case "bind":
		return []quota.Op{job.Bind(quota.Object{ID: words[2]})}
	case "refused":
		return job.Release()
	case "giveup":
		return job.GiveUp()
	}
	meter := h.JobMeter(job.ID)
	for _, result := range words[2:] {
		model, counts, _ := strings.Cut(result, ":")
		if counts == "unread" {
			meter.AddUnread(model)
			continue
		}
		var c billing.Counts
		searches := billing.Item{Unit: "web_searches"}
		must(fmt.Sscanf(counts+"/0/0", "%d/%d/%d/%d", &c.Input, &c.Output, &c.CachedInput, &searches.Quantity))
		service := billing.Service{Tier: billing.StandardTier}
		meter.Add(c, &billing.Details{Model: model, Service: service, Items: []billing.Item{searches}})
	}
	return meter.Settle()
}

func (h *harness) showJobs(question string) string {
	var shown []string
	switch question {
	case "jobs":
		for _, job := range h.Jobs() {
			text := fmt.Sprintf("%s %s %s %s via %s", job.ID, job.Kind, job.ObjectID, job.Parts[0].State, job.Target.Name)
			shown = append(shown, strings.Join(strings.Fields(text), " "))
		}
	case "lost":
		for _, lost := range h.LostJobs() {
			shown = append(shown, fmt.Sprintf("%s $%s", lost.Job.ID, lost.Cost))
		}
	default:
		for _, row := range usageRows(h.UsageSnapshot()) {
			shown = append(shown, fmt.Sprintf("%s %s calls=%d in=%d out=%d $%s",
				row.Day.Time().Format("01-02"), row.Model, row.Calls, row.InputTokens, row.OutputTokens, row.Cost))
		}
		slices.Sort(shown)
	}
	return strings.Join(shown, ", ")
}

// objects reads "put ID on=TARGET kind=KIND ttl=DURATION", "find ID", "delete ID" and "objects KIND after=ID limit=N
// oldest". Each takes its owner as agent= and bound=.
func (h *harness) objects(words []string) string {
	h.wait(0)
	fields := fieldsOf(words[2:])
	o := quota.Object{ID: words[1], Owner: ownerIn(fields), Kind: quota.ObjectKind(cmp.Or(fields["kind"], "file"))}
	var refusal *quota.Refusal
	switch words[0] {
	case "put":
		o.Account, o.Format = h.accountOf(cmp.Or(fields["on"], "m")), "openai"
		if ttl := fields["ttl"]; ttl != "" {
			o.ExpiresAt = h.Now().Add(parseMillis(ttl))
		}
		refusal = h.ChangeObjects(&quota.ObjectChange{Put: []quota.Object{o}})
	case "delete":
		refusal = h.ChangeObjects(&quota.ObjectChange{Delete: []quota.Object{o}})
	case "find":
		return h.showObject(o.Owner, o.ID)
	default:
		q := quota.ObjectQuery{
			Owner: o.Owner, Kind: quota.ObjectKind(words[1]), Format: "openai", After: fields["after"],
			OldestFirst: slices.Contains(words, "oldest"), Limit: must(strconv.Atoi(cmp.Or(fields["limit"], "10"))),
		}
		return h.showObjects(q)
	}
	return string(codeOf(quota.Result{Refusal: refusal}))
}

func (h *harness) showObject(owner quota.Owner, id string) string {
	found, isForeign := h.Object(owner, id)
	switch {
	case isForeign:
		return "foreign"
	case found == nil:
		return "unknown"
	default:
		return fmt.Sprintf("%s on %s", found.Kind, cmp.Or(h.TargetOf(found.Account, ""), &quota.Target{Name: "none"}).Name)
	}
}

func (h *harness) showObjects(q quota.ObjectQuery) string {
	page, hasMore, refusal := h.Objects(q)
	if refusal != nil {
		return string(refusal.Code)
	}
	var shown []string
	for _, o := range page {
		shown = append(shown, o.ID)
	}
	if hasMore {
		shown = append(shown, "and more")
	}
	return strings.Join(shown, " ")
}
