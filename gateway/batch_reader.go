package gateway

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/quorate/quorate/api/handler"
	"github.com/quorate/quorate/api/wire"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/node"
	"github.com/quorate/quorate/provider"
	"github.com/quorate/quorate/provider/billing"
	"github.com/quorate/quorate/provider/catalog"
	"github.com/quorate/quorate/provider/jsonedit"
	"github.com/quorate/quorate/provider/modelrefs"
	"github.com/quorate/quorate/provider/tokenizer"
	"github.com/quorate/quorate/quota"
)

const (
	// maxBatchReferences bounds the stored objects that the requests of one batch name.
	maxBatchReferences = 100_000
	// maxOtherModels bounds the further models, such as fallbacks, that the requests for one model name.
	maxOtherModels = 64
	// lineCopies is how often a line of a batch may be in memory at once.
	lineCopies = 3
	// unlistedOutput is the output limit that is sent to a model whose own is unknown. Most models accept it.
	unlistedOutput = 16_384
)

// batchReader reads the requests of a batch twice, one at a time. The survey finds what they name, from which follow
// the plans: the accounts that could run them. The rewrite makes them fit one plan, and adds up the most they can use.
type batchReader struct {
	*storageCall
	open func() (io.Reader, error)
	// isStored says that the provider has the requests already, so that they cannot be changed.
	isStored bool

	// The survey sets the rest. names lists the models that the requests ask for, and path is the operation of all.
	requests    int64
	names       []string
	path        string
	otherModels map[string][]modelrefs.Ref
	references  map[string]bool
	continued   map[string]bool // those of the references that are earlier responses
	customIDs   idDigest
	// longestLine is the size for which memory has been counted.
	longestLine int
}

// idDigest is a hash of the custom ids of a batch's requests, in any order.
type idDigest uint64

func (d *idDigest) add(id string) { *d += idDigest(xxhash.Sum64String(id)) }

// batchPlan has a part for each of batchReader.names, all on one account.
type batchPlan []*batchPart

// batchPart is the target of the requests that ask for one name.
type batchPart struct {
	quota.Offer
	sheet *catalog.Sheet
	// deployment is what the requests name in place of the model, or is empty.
	deployment string
	// workload is set by the rewrite.
	workload *billing.Workload
}

// sentModel returns the name by which the provider knows an offer's model.
func sentModel(o quota.Offer) string { return cmp.Or(o.Target.Upstream.Deployment, o.Model) }

// eachLine parses each request. It takes turns at the processor with the node's other costly work.
func (b *batchReader) eachLine(visit func(provider.BatchLine) error) error {
	plain, err := b.open()
	if err != nil {
		return err
	}
	defer b.caller.held.ReleaseCPU()
	source := &pacedSource{Reader: plain, batch: b}
	number, maxLine := 0, int(b.gateway.cfg.MaxBodyBytes)
	for text, err := range b.storage.SplitBatch(source, maxLine) {
		number++
		if source.err != nil {
			return source.err
		}
		source.sinceLine = 0
		var line provider.BatchLine
		if err == nil {
			line, err = b.storage.ParseLine(text)
		}
		if err == nil {
			err = visit(line)
		}
		switch {
		case errors.Is(err, provider.ErrLongLine):
			return handler.Problemf(wire.BodyTooLarge, "request %d of the batch is larger than the gateway's limit of "+
				"%d bytes; send less, or raise --gateway-max-body", number, maxLine)
		case err != nil:
			return handler.Problemf(wire.Invalid, "request %d of the batch cannot be used: %v", number, err)
		}
	}
	return nil
}

// pacedSource is what a batch is split from. It counts the memory of a line while that is still growing, and takes a
// turn at the processor for each costlyBodyBytes, whatever they hold.
type pacedSource struct {
	io.Reader
	batch *batchReader
	// sinceLine and sinceTurn count the bytes that have been read since each.
	sinceLine, sinceTurn int
	err                  error
}

func (s *pacedSource) Read(p []byte) (int, error) {
	caller, maxLine := s.batch.caller, int(s.batch.gateway.cfg.MaxBodyBytes)
	if more := min(s.sinceLine, maxLine) - s.batch.longestLine; more > 0 && s.err == nil {
		s.batch.longestLine += more
		s.err = caller.held.Acquire(lineCopies * more)
	}
	if s.sinceTurn >= costlyBodyBytes && s.err == nil {
		caller.held.ReleaseCPU()
		s.sinceTurn, s.err = 0, cmp.Or(caller.r.Context().Err(), caller.takeTurn(costlyBodyBytes))
	}
	if s.err != nil {
		return 0, s.err
	}
	n, err := s.Reader.Read(p[:min(len(p), transferBytes)])
	s.sinceLine, s.sinceTurn = s.sinceLine+n, s.sinceTurn+n
	return n, err
}

func (b *batchReader) survey() error {
	restricted, err := restrictsRoutes(b.ctx(), b.gateway.node, b.options.request.Agent)
	if err != nil {
		return err
	}
	b.otherModels, b.references, b.continued = map[string][]modelrefs.Ref{}, map[string]bool{}, map[string]bool{}
	err = b.eachLine(func(line provider.BatchLine) error {
		b.requests++
		b.customIDs.add(line.CustomID)
		if restricted {
			b.noteOtherModels(line.Request)
		}
		return b.note(line.Request)
	})
	switch {
	case err != nil:
		return err
	case b.requests == 0:
		return handler.Problemf(wire.Invalid, "the batch has no requests")
	default:
		return cmp.Or(b.keepToAccountOf(slices.Collect(maps.Keys(b.references))), b.checkOwnsContinued())
	}
}

// checkOwnsContinued refuses an agent's key a response that is not known to be its own, since the ledger may have
// forgotten that it is another's. A miss in keepToAccountOf has caught the node up.
func (b *batchReader) checkOwnsContinued() (err error) {
	if node.CallerOf(b.ctx()).Key.Role != fsm.RoleAgent {
		return nil
	}
	b.gateway.node.Reads.Stale(func(state *fsm.State) {
		for id := range b.continued {
			if own, _ := state.Ledger.Object(b.owner(), id); own == nil {
				err = b.noSuchObject(id)
				return
			}
		}
	})
	return err
}

// note records the model and the stored objects that a request names.
func (b *batchReader) note(r *provider.Request) error {
	layout := b.storage.BatchLayout()
	ids, err := referencesOf(r)
	if err != nil {
		return err
	}
	if id := r.Root.Members["previous_response_id"].Str; id != "" && len(id) <= provider.MaxIDBytes {
		b.continued[strings.Clone(id)] = true
	}
	for _, id := range ids {
		b.references[id] = true
	}
	if !slices.Contains(b.names, r.Model) {
		b.names = append(b.names, r.Model)
	}
	b.path = cmp.Or(b.path, r.Operation.Path)
	switch {
	case b.requests > int64(layout.MaxRequests):
		return fmt.Errorf("a batch may have %d requests; split it", layout.MaxRequests)
	case len(r.Model) > quota.MaxNameBytes:
		return fmt.Errorf("its model's name is longer than %d bytes", quota.MaxNameBytes)
	case len(b.references) > maxBatchReferences:
		return fmt.Errorf("a batch may name %d stored objects; split it", maxBatchReferences)
	case layout.FileMember != "" && (len(b.names) > 1 || b.path != r.Operation.Path):
		return errors.New("its model or its url is not that of the first request; give each its own file")
	case len(b.names) > quota.MaxJobParts:
		return fmt.Errorf("a batch may name %d models; split it", quota.MaxJobParts)
	default:
		return nil
	}
}

func (b *batchReader) noteOtherModels(r *provider.Request) {
	header, query := b.caller.r.Header, b.caller.r.URL.RawQuery
	if b.requests > 1 {
		header, query = nil, ""
	}
	for _, ref := range modelrefs.Find(r, header, query) {
		known := b.otherModels[r.Model]
		if len(known) >= maxOtherModels {
			ref = modelrefs.Ref{Where: "naming so many models"}
		}
		if !slices.ContainsFunc(known, func(k modelrefs.Ref) bool { return k.Model == ref.Model }) {
			b.otherModels[r.Model] = append(known, ref)
		}
	}
}

// plans returns a plan for each account that has a target for every name, in the order of the first name's route.
func (b *batchReader) plans() (plans []batchPlan, err error) {
	offers := make([][]quota.Offer, len(b.names))
	for i, name := range b.names {
		offers[i], err = b.offersFor(name)
		if err != nil {
			return nil, err
		}
	}
	seen := map[quota.Account]bool{}
	for _, first := range offers[0] {
		account := quota.AccountOf(first.Target)
		if plan := b.planOn(account, offers); plan != nil && !seen[account] {
			plans = append(plans, plan)
		}
		seen[account] = true
	}
	if len(plans) == 0 {
		return nil, handler.Problemf(wire.NotFound, "no one account has targets for all of the batch's models, %s; "+
			"split it", handler.Clip(strings.Join(b.names, ", ")))
	}
	return plans, nil
}

func (b *batchReader) planOn(account quota.Account, offers [][]quota.Offer) (plan batchPlan) {
	for _, all := range offers {
		i := slices.IndexFunc(all, func(o quota.Offer) bool { return quota.AccountOf(o.Target) == account })
		if i < 0 {
			return nil
		}
		part := &batchPart{Offer: all[i], deployment: all[i].Target.Upstream.Deployment}
		b.gateway.node.Reads.Stale(func(state *fsm.State) { part.sheet = state.Ledger.Sheet(part.Target, part.Model) })
		plan = append(plan, part)
	}
	return plan
}

// offersFor returns the targets that may run a batch's requests for a name, best first. The name is a route, or else is
// what a target's provider calls its model.
func (b *batchReader) offersFor(name string) ([]quota.Offer, error) {
	isNamedOtherwise := func(o quota.Offer) bool { return sentModel(o) != name }
	offers, err := b.offersOnAccount(name)
	if b.isStored {
		offers = slices.DeleteFunc(offers, isNamedOtherwise)
	}
	if len(offers) == 0 {
		all, _ := b.offersOnAccount("")
		offers = slices.DeleteFunc(all, isNamedOtherwise)
	}
	if len(offers) == 0 {
		return nil, cmp.Or(err, error(handler.Problemf(wire.Invalid,
			"the file names %q, which is not its provider's name for a model; %s", name, uploadAgain)))
	}
	offers, err = b.keepToStores(offers)
	if refs := b.otherModels[name]; err == nil && len(refs) > 0 {
		route := offers[0].Route
		offers = slices.DeleteFunc(offers, func(o quota.Offer) bool { return o.Route != route })
		err = checkRefsNow(b.ctx(), b.gateway.node, b.requestFor(route), refs)
	}
	return offers, err
}

const uploadAgain = "upload the file through the gateway, in one piece, so that it can be rewritten"

// rewrite writes the batch as a plan's account is to have it, and sets the workload of each part.
func (b *batchReader) rewrite(plan batchPlan, to io.Writer) error {
	for _, part := range plan {
		part.workload = new(billing.Workload)
	}
	layout, out := b.storage.BatchLayout(), bufio.NewWriterSize(to, plainBufferBytes)
	before := layout.Open
	err := b.eachLine(func(line provider.BatchLine) error {
		body, err := plan[slices.Index(b.names, line.Request.Model)].add(line.Request)
		edited, _ := body.Open()
		if err == nil && b.isStored && !hasText(edited, body.Text) {
			return errors.New("it needs an output limit, or a bound on its tools; state that, or " + uploadAgain)
		}
		// The writer keeps its first error for Flush.
		_, _ = io.Copy(out, io.MultiReader(strings.NewReader(before+line.Before), edited, strings.NewReader(line.After)))
		before = layout.Separator
		return err
	})
	_, _ = out.WriteString(layout.Close)
	return cmp.Or(err, out.Flush())
}

func hasText(r io.Reader, text string) bool {
	all, _ := io.ReadAll(r)
	return string(all) == text
}

// isBounded reports whether the part's requests are rewritten to keep to a hold.
func (p *batchPart) isBounded() bool {
	price := p.sheet.Price(billing.Service{})
	return price != nil && !price.Free()
}

// add adds a request to the part's workload, and returns its body for the part's target. A batch may come long after
// its file, so whatever has a price is bounded, whether or not a money limit applies at this time.
func (p *batchPart) add(r *provider.Request) (*jsonedit.Body, error) {
	changes := provider.Changes{Model: sentModel(p.Offer), BoundTools: p.isBounded()}
	most, listed := p.Target.MaxOutputTokens, p.sheet.MaxOutput
	switch {
	case r.Ceiling == nil && listed > 0 && listed <= most: // The model stops sooner, and may refuse a higher limit.
	case most > 0:
		changes.Ceiling = most * r.Choices
	case r.Ceiling == nil && listed == 0 && p.isBounded():
		changes.Ceiling = unlistedOutput * r.Choices
	}
	body := &jsonedit.Body{Text: r.Body}
	p.Target.ProviderFor(p.Model).Format.Rewrite(r, changes, body)
	if limit := changes.CeilingFor(r); limit > 0 {
		r.Ceiling = &limit
	}

	r.Serving = []string{p.Model}
	input := r.Estimate(new(tokenizer.Sample))
	bounds := r.Bounds(input)
	bounds.UnseenInput = bounds.UnseenInput || r.Continues
	_, output := r.OutputTokens()
	return body, p.workload.Add(bounds, input.Tokens, output)
}
