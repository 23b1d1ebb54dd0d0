package gateway

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/reader"
	"github.com/quorate/quorate/provider/registry"
	"github.com/quorate/quorate/quota"
)

// This file makes one poll of a job: a batch, or a background response that is not streamed.

const (
	// A job is charged its hold once its provider has denied having it, or its results, over maxMisses times in a row.
	maxMisses = 8
	// maxResultLineBytes bounds one line of a batch's results, and maxResultsBytes all of them.
	maxResultLineBytes = 64 << 20
	maxResultsBytes    = 1 << 38
)

// errFewResults says that a batch's results lack some requests that it is billed for.
var errFewResults = errors.New("the results have fewer answers than the batch counts")

// isMissing reports whether an error says that the provider does not have what a job is settled from.
func isMissing(err error) bool {
	return statusOf(err) == http.StatusNotFound || statusOf(err) == http.StatusGone || errors.Is(err, errFewResults)
}

// trackedJob is an open job, with the means to ask its provider about it.
type trackedJob struct {
	*accountClient
	job  *quota.Job
	note jobNote
	// op is the operation of the job's requests.
	op provider.Operation
}

func (g *Gateway) trackJob(job *quota.Job) *trackedJob {
	note := decodeNote[jobNote](job.Note)
	t := &trackedJob{job: job, note: note, op: registry.Recognize(&url.URL{Path: "/v1/" + note.Path})}
	format, _ := t.op.Format.(storageFormat)
	t.accountClient = &accountClient{
		gateway: g, format: format, target: job.Target, agent: job.Owner.Agent, scope: note.requestScope,
	}
	return t
}

// poll settles the job if it has ended. With lastChance it charges the hold if the provider lacks the job.
func (t *trackedJob) poll(ctx context.Context, lastChance bool) (err error) {
	switch {
	case t.job.ObjectID == "":
		err = t.recoverLost(ctx)
	case t.job.Kind == quota.BatchObject:
		err = t.pollBatch(ctx)
	default:
		err = t.pollResponse(ctx)
	}
	if lastChance && isMissing(err) {
		return t.giveUp(ctx, err.Error())
	}
	return err
}

func (t *trackedJob) giveUp(ctx context.Context, reason string) error {
	if open, err := t.gateway.node.Jobs.Find(ctx, t.job.ID); open == nil {
		return err
	}
	t.gateway.cfg.Logger.Error("charging a job all that it holds, because its cost cannot be learnt", "kind", t.job.Kind,
		"id", t.job.ObjectID, "reservation", t.job.ID, "agent", t.agent, "target", t.target.Name, "reason", reason)
	return t.gateway.node.Jobs.Commit(ctx, t.job.GiveUp()...)
}

func (t *trackedJob) pollBatch(ctx context.Context) error {
	text, err := t.retrieve(ctx, provider.Batch, t.job.ObjectID)
	batch := t.format.Describe(provider.Batch, text)
	if err != nil || !batch.Ended {
		return err
	}
	if err := t.recordFiles(ctx, jobObject(t.job, t.job.ObjectID), batch.Files); err != nil {
		return err
	}
	meter := t.gateway.node.Jobs.Meter(t.job.ID)
	if meter == nil { // It has been settled meanwhile.
		return nil
	}
	if _, err := t.meterResults(ctx, batch, meter); err != nil {
		return err
	}
	return t.gateway.node.Jobs.Commit(ctx, meter.Settle()...)
}

// meterResults prices each line of an ended batch's results as it arrives, and returns the digest of their custom ids.
func (t *trackedJob) meterResults(
	ctx context.Context, batch provider.Description, meter *quota.JobMeter,
) (customIDs idDigest, err error) {
	var results io.Reader = http.NoBody
	if isObjectID(batch.Results.ID) {
		reply, err := t.open(ctx, batch.Results, nil)
		if err != nil {
			return 0, err
		}
		defer reply.Close()
		results = io.LimitReader(reply, maxResultsBytes)
	}
	var answers int64
	for line, err := range provider.JSONLines(results, maxResultLineBytes) {
		if errors.Is(err, provider.ErrLongLine) {
			answers++
			meter.AddUnread("")
			continue
		}
		if err != nil {
			return 0, err
		}
		result := t.format.ReadResult(line)
		customIDs.add(result.CustomID)
		if result.Reply != "" {
			answers++
			t.addReply(meter, reader.Read(t.readerRequest(), http.StatusOK, nil, []byte(result.Reply)))
		}
	}
	if answers < batch.Succeeded {
		return 0, errFewResults
	}
	return customIDs, nil
}

func (t *trackedJob) readerRequest() reader.Request {
	request := reader.Request{Provider: t.target.Provider, Expect: t.op.Expect(false, nil)}
	if len(t.job.Parts) == 1 {
		request.Model = t.job.Parts[0].Model
	}
	return request
}

// addReply prices one reply. One without its usage keeps the hold, unless it is an error.
func (t *trackedJob) addReply(meter *quota.JobMeter, reading provider.Reading) {
	details := cmp.Or(reading.Details, new(billing.Details))
	switch usage := reading.Usage; {
	case usage != nil && usage.Counts().Input > 0:
		if media := t.op.Media; media != nil && media.Tokens != "" {
			work := &provider.Work{Tokens: []provider.TokenUse{{Unit: media.Tokens}}}
			(&provider.MediaMeter{Media: media, Work: work}).Complete(*usage, details, reading.Quantity)
		}
		meter.Add(usage.Counts(), details)
	case reading.Class == provider.OK:
		meter.AddUnread(details.Model)
	}
}

func (t *trackedJob) pollResponse(ctx context.Context) error {
	access := provider.Access{Kind: provider.Response, Action: provider.Retrieve, ID: t.job.ObjectID}
	reply, err := t.open(ctx, access, nil)
	if err != nil {
		return err
	}
	defer reply.Close()
	start, err := io.ReadAll(io.LimitReader(reply, maxErrorBytes))
	meter := t.gateway.node.Jobs.Meter(t.job.ID)
	if err != nil || meter == nil || !t.format.Describe(provider.Response, string(start)).Ended {
		return err
	}
	response := reader.New(t.readerRequest(), reply.StatusCode, nil)
	_, _ = response.Write(start)
	if _, err := io.Copy(response, io.LimitReader(reply, maxResultBytes)); err != nil {
		return err
	}
	t.addReply(meter, response.Reading())
	return t.gateway.node.Jobs.Commit(ctx, meter.Settle()...)
}
