package admission

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/cluster"
	"github.com/quorate/quorate/fsm"
	"github.com/quorate/quorate/internal/pack"
)

// forwarded is a command on its way from another node.
type forwarded struct {
	// Term is the only one in which it may take effect. Without it, a copy that the network held
	// back could be granted after its sender had tried again and passed a refusal on.
	Term    uint64      `msgpack:"t"`
	Command fsm.Command `msgpack:"c"`
}

// Forward is Submit from a node that does not lead, for the leader of the given term.
func Forward(ctx context.Context, node *cluster.Node, term uint64, command fsm.Command) (fsm.Outcome, error) {
	var outcome fsm.Outcome
	reply, err := node.Forward(ctx, pack.Append(make([]byte, 0, 256), &forwarded{Term: term, Command: command}))
	if err != nil {
		return outcome, err
	}
	if err := pack.Decode(reply, &outcome); err != nil {
		return outcome, fmt.Errorf("%w: the leader's reply cannot be read: %w", cluster.ErrOutcomeUnknown, err)
	}
	return outcome, nil
}

// Serve implements cluster.Leader: it is the other end of Forward.
func (l *Leader) Serve(ctx context.Context, request []byte) ([]byte, error) {
	var f forwarded
	if err := pack.Decode(request, &f); err != nil {
		return nil, fmt.Errorf("%w: the leader cannot read the request: %w", cluster.ErrNotSent, err)
	}
	if f.Term != l.Term() {
		return nil, fmt.Errorf("%w: it was meant for term %d, and this is term %d", cluster.ErrNotSent, f.Term, l.Term())
	}
	outcome, err := l.Submit(ctx, f.Command)
	if err != nil {
		return nil, err
	}
	return pack.Append(make([]byte, 0, 256), &outcome), nil
}
