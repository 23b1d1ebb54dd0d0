package replay

import (
	"context"
	"flag"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/quorate/quorate/chaos/internal/simnode"
	"github.com/quorate/quorate/policy"
	"github.com/quorate/quorate/provider/mock"
	"github.com/quorate/quorate/provider/mock/agentload"
)

// inVirtualTime runs a replay on the clock of testing/synctest, with the real leader, queue and state machine of
// a simnode. No result depends on the machine's speed. Goroutines that wake at one instant run in any order, so
// results differ a little between runs.
//
// Only a test can have a virtual clock, so inVirtualTime starts one, and a process can call it only once. That test
// never ends, because package testing would then print a verdict and exit. Real tests call replay themselves.
func inVirtualTime[T any](
	ctx context.Context, config Config, fleet agentload.Fleet,
	replay func(*testing.T, Config, agentload.Fleet) (T, error),
) (T, error) {
	var outcome, none T
	testing.Init()
	if err := flag.CommandLine.Parse(nil); err != nil {
		return none, err
	}
	ended := make(chan error, 1)
	test := testing.InternalTest{Name: "replay", F: func(t *testing.T) {
		var err error
		outcome, err = replay(t, config, fleet)
		ended <- err
		select {}
	}}
	go testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{test}, nil, nil)
	select {
	case err := <-ended:
		return outcome, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// virtual runs the sessions with plain retries, and then through Quorate.
func virtual(t *testing.T, config Config, fleet agentload.Fleet) (comparison Comparison, err error) {
	synctest.Test(t, func(t *testing.T) {
		accounts := config.newAccounts()
		comparison.Plain = fleet.Start(t.Context(), accounts, plainSender{accounts}).Wait()
	})
	synctest.Test(t, func(t *testing.T) {
		accounts := config.newAccounts()
		policyText := accounts.Policy(nil, config.CacheTTL)
		comparison.Quorate, err = throughLeader(t.Context(), config, fleet, accounts, policyText, new(workload))
	})
	if err != nil {
		return Comparison{}, err
	}
	return comparison, comparison.check()
}

// throughLeader runs a fleet through Quorate, and adds the calls that are answered to load.
func throughLeader(
	ctx context.Context, config Config, fleet agentload.Fleet, accounts agentload.Accounts, policyText string,
	load *workload,
) (agentload.Result, error) {
	file, err := policy.Parse("replay.yaml", []byte(policyText))
	if err != nil {
		return agentload.Result{}, err
	}
	node, err := simnode.Start(ctx, file.Policy)
	if err != nil {
		return agentload.Result{}, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	load.from = time.Now().Add(fleet.WarmUp)
	result := fleet.Start(ctx, accounts, newVirtualGateway(config, node, accounts, load, fail)).Wait()
	return result, context.Cause(ctx)
}

// plainSender sends each attempt straight to an account that it picks at random.
type plainSender struct{ accounts agentload.Accounts }

func (plainSender) AsReceived(call agentload.Call) mock.Call { return call.Call }

func (s plainSender) Send(ctx context.Context, call agentload.Call, random uint64) agentload.Attempt {
	mocks := s.accounts.Mocks
	attempt, _ := stream(ctx, mocks[random%uint64(len(mocks))], call.Call, func(mock.Call) {})
	return attempt
}

// stream makes one call to an account.
func stream(
	ctx context.Context, account *mock.Provider, call mock.Call, onFirstEvent func(mock.Call),
) (agentload.Attempt, mock.Response) {
	var attempt agentload.Attempt
	response, err := account.Stream(ctx, call, func(counted mock.Call) {
		attempt.Began, attempt.Cached = time.Now(), counted.Cached
		onFirstEvent(counted)
	})
	if err != nil {
		attempt.Failure = err.Error()
		return attempt, response
	}
	if response.Status != http.StatusOK {
		return agentload.Refused(response.Status, response.Header), response
	}
	return attempt, response
}
