package quota_test

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/quota"
)

func TestTranslationsStayOutOfTheLogAndOutOfFormat1(t *testing.T) {
	h := newHarness(t)
	h.setPolicy("targets: {m: {provider: openai}, other: {provider: gemini}}")
	op := parseOp(strings.Fields("reserve a in=1 format=anthropic translate=m:openai:30:5 skip=other follows=7 signed"))
	batch := quota.Batch{Ops: []quota.Op{op}}
	_, ticket := h.ForecastAndHold(batch, h.Now(), new(quota.Pending))
	if ticket == nil || ticket.Batch.Ops[0].Quote.Targets[0].TranslatedInput != 30 {
		t.Fatalf("got %+v, want the quote of the translation", ticket)
	}
	logged, old := ticket.Batch.Ops[0].Request.Gateway, batch.AsFormat1().Ops[0].Request.Gateway
	if len(logged.Translations)+len(logged.Skipped)+len(old.Translations)+len(old.Skipped) > 0 || old.FollowsModel {
		t.Errorf("got %+v in the log, and %+v in format 1", logged, old)
	}
	if len(op.Request.Gateway.Translations) != 1 {
		t.Error("the request has lost its translation, and could not be quoted again")
	}

	op.Request.Gateway.Translations[0].InputTokens = new(int64(-1))
	if refusal := op.Check(); refusal == nil || refusal.Code != quota.Invalid {
		t.Errorf("got %v for a translation that is out of range", refusal)
	}
}
