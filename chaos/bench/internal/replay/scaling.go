package replay

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/quorate/quorate/provider/mock/agentload"
)

// Scaling holds the results of the sessions on Anthropic, and of three times as many on three clouds.
type Scaling struct {
	// runs has Anthropic alone first, and all three clouds last.
	runs []cloudRun
}

type cloudRun struct {
	agentload.Result
	accounts []account
	sessions int
}

func (s Scaling) one() cloudRun   { return s.runs[0] }
func (s Scaling) three() cloudRun { return s.runs[len(s.runs)-1] }

// Ratio is the calls on three clouds for each of those on Anthropic alone.
func (s Scaling) Ratio() float64 { return float64(s.three().Calls()) / float64(s.one().Calls()) }

// scale runs the fleet on Anthropic, and then three times the fleet on Anthropic, Bedrock and Vertex. Each cloud's
// quota is Anthropic's, and what that cloud would also have counted for the calls of the first run. With
// config.EachAlone it also runs the fleet on each cloud, which shows whether those quotas are fair.
func scale(t *testing.T, config Config, fleet agentload.Fleet) (s Scaling, err error) {
	run := func(load *workload, accounts ...account) {
		if err != nil {
			return
		}
		r, many := cloudRun{accounts: accounts, sessions: fleet.Slots * len(accounts)}, fleet
		many.Slots = r.sessions
		synctest.Test(t, func(t *testing.T) {
			mocks, policy := config.mocksOf(accounts), config.policyOf(accounts)
			r.Result, err = throughLeader(t.Context(), config, many, mocks, policy, load)
		})
		if err == nil && r.Calls() == 0 {
			err = errors.New("no call was answered; try a longer --duration or a higher --itpm")
		}
		s.runs = append(s.runs, r)
	}

	var first workload
	accounts := []account{{anthropic, config.InputTPM}}
	run(&first, accounts[0])
	for _, cloud := range []seller{bedrocks[config.Bedrock], vertex} {
		a := account{cloud, config.InputTPM}
		if !config.SameQuota {
			a.quota += first.allowance(cloud, config.Duration)
		}
		if config.EachAlone {
			run(new(workload), a)
		}
		accounts = append(accounts, a)
	}
	run(new(workload), accounts...)
	return s, err
}

// Print writes the quotas and the table.
func (s Scaling) Print(out io.Writer) {
	for _, a := range s.three().accounts {
		fmt.Fprintf(out, "%-10s %-4s %9d  %s\n", a.name, a.limit, a.quota, a.model)
	}
	fmt.Fprintln(out)
	row := func(name string, cell func(cloudRun) string) {
		var cells strings.Builder
		for _, r := range s.runs {
			fmt.Fprintf(&cells, " %12s", cell(r))
		}
		fmt.Fprintf(out, "%-32s%s\n", name, cells.String())
	}
	row("", func(r cloudRun) string {
		if len(r.accounts) > 1 {
			return "all three"
		}
		return r.accounts[0].name
	})
	row("Sessions at once", func(r cloudRun) string { return fmt.Sprint(r.sessions) })
	for _, figure := range figures {
		row(figure.name, func(r cloudRun) string { return figure.of(r.Result) })
	}
	fmt.Fprintf(out, "\nThree times the sessions on three clouds made %.2f times the calls of those on Anthropic.\n",
		s.Ratio())
}
