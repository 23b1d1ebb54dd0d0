package quota

import (
	"cmp"
	"errors"
	"slices"

	"github.com/quorate/quorate/provider/billing"
)

// A job is work that a provider does after it has answered the request for it: a batch, or a background response. It
// has one reservation for each of its models, which holds its money with no lease to renew. Only a gateway may move it:
//
//  1. It reserves, with Request.Job, before it sends the request.
//  2. If the provider takes the job, it binds the job to the provider's id. If the provider refuses, it releases it.
//  3. The leader's gateway finds the job in Jobs, prices its results with a JobMeter, and settles it.

// These bound the jobs that are open.
const (
	// MaxJobParts bounds the models of one batch.
	MaxJobParts = 32
	// MaxJobReservations bounds the reservations of all jobs together.
	MaxJobReservations = 20_000
)

// JobRequest makes a reserve one for a job.
type JobRequest struct {
	// Kind is BatchObject or ResponseObject. A batch holds only money, and a response takes the usual limits too.
	Kind ObjectKind `codec:"1"`
	// ID is that of the job's first reservation. It is empty in that reservation itself.
	ID string `codec:"2"`
	// Note is whatever the poller needs beyond the fields of a Job, in up to MaxNoteBytes. The ledger never reads it.
	Note string `codec:"3"`
	// Workload describes a batch's requests for this route.
	Workload *billing.Workload `codec:"4"`
}

func (j *JobRequest) check(r *Request) error {
	switch {
	case j == nil:
		return nil
	case j.Kind != BatchObject && j.Kind != ResponseObject, len(j.Note) > MaxNoteBytes, len(j.ID) > MaxNameBytes,
		!j.Workload.Valid():
		return errors.New("the job is out of range")
	case !r.Start || r.Session != "" && j.Kind == BatchObject:
		return errors.New("a job starts as it is granted, and a batch has no session")
	case j.Kind == BatchObject && (j.Workload == nil || len(j.Workload.Groups) == 0 || r.gateway().Account == ""):
		return errors.New("a batch needs at least one request, and an account")
	default:
		return nil
	}
}

// isBatch reports whether the request is for a batch, and so takes only money.
func (r *Request) isBatch() bool { return r.Job != nil && r.Job.Kind == BatchObject }

// Job is an open batch or background response.
type Job struct {
	// ID is that of its first reservation.
	ID    string
	Kind  ObjectKind
	Owner Owner
	// Key is the id of the agent's key that made the job, or is empty.
	Key     string
	Account Account
	// Target reaches the account. If the policy no longer has one that does, it has only the Name, Provider, Model and
	// Upstream with which the job was granted.
	Target *Target
	// ObjectID is the provider's id of the job. It is empty until the job is bound.
	ObjectID  string
	Note      string
	GrantedAt Instant
	// Parts are its open reservations, in the order of their reserves. Each says the Target and Model of its requests.
	Parts []*Reservation
}

// Bind returns the operation that tells the ledger the provider's id of the job, and records that object for the job's
// owner. The object needs only ID, and may have ExpiresAt and Note.
func (j *Job) Bind(object Object) Op {
	object.Kind, object.Owner, object.Account, object.Key = j.Kind, j.Owner, j.Account, j.Key
	object.Format = string(j.Target.Upstream.Format)
	return Op{Verb: Extend, ID: j.Parts[0].ID, Object: &object}
}

// Release returns the operations that give back the hold of a job that its provider has refused, or has never seen.
func (j *Job) Release() []Op { return j.settleEach(&Report{Failure: NotSent}) }

// GiveUp returns the operations that charge a job its whole hold, with an alarm, because its results are lost.
func (j *Job) GiveUp() []Op { return j.settleEach(&Report{Failure: Timeout, OutputUnseen: true}) }

func (j *Job) settleEach(report *Report) (ops []Op) {
	for _, part := range j.Parts {
		ops = append(ops, Op{Verb: Settle, ID: part.ID, Report: report})
	}
	return ops
}

// Jobs returns the open jobs, oldest first.
func (l *Ledger) Jobs() []*Job {
	var all []*Job
	for id := range l.calls.jobs.parts {
		all = append(all, l.Job(id))
	}
	slices.SortFunc(all, func(a, b *Job) int {
		return cmp.Or(cmp.Compare(a.GrantedAt, b.GrantedAt), cmp.Compare(a.ID, b.ID))
	})
	return all
}

// Job returns an open job, or nil.
func (l *Ledger) Job(id string) *Job {
	parts := l.calls.partsOf(id)
	if len(parts) == 0 {
		return nil
	}
	first := parts[0]
	origin, d := first.JobOrigin, first.details
	granted := &Target{Name: d.Target, Provider: d.Provider, Model: d.Model, Upstream: origin.Upstream}
	job := &Job{
		ID: id, Kind: first.Job.Kind, Owner: Owner{Agent: first.Agent, Labels: origin.Bound}, Key: first.Key,
		Account: AccountOf(granted), ObjectID: first.Job.ObjectID, Note: origin.Note, GrantedAt: first.GrantedAt,
	}
	job.Target = cmp.Or(l.TargetOf(job.Account, origin.Upstream.Format), granted)
	for _, c := range parts {
		job.Parts = append(job.Parts, c.reservation())
	}
	return job
}
